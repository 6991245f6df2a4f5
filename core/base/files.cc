#include "core/base/files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>

#include "core/base/text.h"

namespace armada {

void Fd::Close() {
  if (fd_ >= 0) close(Release());
}

StatusOr<Fd> OpenFile(const std::string& path, int flags, mode_t mode) {
  const int fd = TEMP_FAILURE_RETRY(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (fd >= 0) return Fd(fd);
  const int error = errno;
  return SystemError(error, fmt::format("cannot open {}", Printable(path)));
}

StatusOr<std::string> ReadAll(int fd, std::string_view name, std::size_t max_bytes) {
  const auto too_large = [&] {
    return Error(StatusCode::kOutOfRange, "{} is larger than the limit of {}", Printable(name),
                 HumanBytes(static_cast<std::int64_t>(max_bytes)));
  };
  std::string content;
  if (struct stat info{}; fstat(fd, &info) == 0 && S_ISREG(info.st_mode)) {
    if (std::cmp_greater(info.st_size, max_bytes)) return too_large();
    content.reserve(info.st_size);
  }
  std::array<char, 65536> buffer;
  while (true) {
    const ssize_t size = TEMP_FAILURE_RETRY(read(fd, buffer.data(), buffer.size()));
    if (size == 0) return content;
    if (size < 0) {
      const int error = errno;
      return SystemError(error, fmt::format("cannot read {}", Printable(name)));
    }
    if (content.size() + size > max_bytes) return too_large();
    content.append(buffer.data(), size);
  }
}

StatusOr<std::string> ReadFile(const std::string& path, std::size_t max_bytes) {
  ASSIGN_OR_RETURN(const Fd fd, OpenFile(path, O_RDONLY));
  return ReadAll(fd.get(), path, max_bytes);
}

Status WriteAll(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t size = TEMP_FAILURE_RETRY(write(fd, data.data(), data.size()));
    if (size >= 0) {
      data.remove_prefix(size);
    } else if (errno == EAGAIN) {
      pollfd writable{fd, POLLOUT, 0};  // Whoever shares the file has made it non-blocking.
      poll(&writable, 1, -1);
    } else {
      return SystemError(errno, "cannot write");
    }
  }
  return OkStatus();
}

Status ReplaceFile(const std::string& path, std::string_view content) {
  const std::string draft = path + ".new";
  ASSIGN_OR_RETURN(const Fd fd, OpenFile(draft, O_WRONLY | O_CREAT | O_TRUNC));
  Status status = WriteAll(fd.get(), content);
  if (status.ok() && rename(draft.c_str(), path.c_str()) != 0) {
    status = SystemError(errno, "cannot replace");
  }
  if (!status.ok()) unlink(draft.c_str());
  return WithContext(status, path);
}

Status MakeFolders(const std::string& path) {
  if (mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return OkStatus();
  int error = errno;
  const std::size_t slash = path.rfind('/');
  if (error == ENOENT && slash != std::string::npos && slash > 0) {
    RETURN_IF_ERROR(MakeFolders(path.substr(0, slash)));
    if (mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return OkStatus();
    error = errno;
  }
  return SystemError(error, fmt::format("cannot create the folder {}", Printable(path)));
}

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::optional<DiskSpace> SpaceAt(const std::string& folder) {
  struct statvfs disk{};
  if (statvfs(folder.c_str(), &disk) != 0) return std::nullopt;
  return DiskSpace{.total_bytes = static_cast<std::int64_t>(disk.f_blocks * disk.f_frsize),
                   .free_bytes = static_cast<std::int64_t>(disk.f_bavail * disk.f_frsize)};
}

std::string ProgramFolder() {
  std::array<char, PATH_MAX> buffer{};
  const ssize_t size = readlink("/proc/self/exe", buffer.data(), buffer.size());
  const std::string_view path(buffer.data(), size > 0 ? size : 0);
  return std::string(path.substr(0, path.rfind('/')));
}

}  // namespace armada
