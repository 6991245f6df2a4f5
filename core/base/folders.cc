#include "core/base/folders.h"

#include <dirent.h>
#include <endian.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>

#include "core/base/text.h"

namespace armada {
namespace {

constexpr std::uint64_t kPieceBytes = std::uint64_t{1} << 20U;

Status Failure(std::string_view action, std::string_view name) {
  const int error = errno;
  return SystemError(error, fmt::format("{} {}", action, Excerpt(name, 200)));
}

StatusOr<Fd> Descend(int top, std::string_view path, bool make) {
  if (!StaysInside(path)) return InvalidArgument("{} leaves its folder", Excerpt(path, 200));
  Fd current(fcntl(top, F_DUPFD_CLOEXEC, 0));
  if (!current) return Failure("cannot open the folder", path);
  for (const std::string_view part : Split(path, '/')) {
    if (part.empty() || part == ".") continue;
    const std::string name(part);
    if (make && mkdirat(current.get(), name.c_str(), 0777) != 0 && errno != EEXIST) {
      return Failure("cannot create the folder", path);
    }
    const int next =
        openat(current.get(), name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (next < 0) return Failure("cannot open the folder", path);
    current = Fd(next);
  }
  return current;
}

}  // namespace

bool StaysInside(std::string_view path) {
  const std::vector<std::string_view> parts = Split(path, '/');
  return !path.starts_with('/') && path.find('\0') == std::string_view::npos &&
         std::ranges::find(parts, "..") == parts.end();
}

std::string JoinPath(std::string_view folder, std::string_view name) {
  const bool slash = !folder.empty() && !name.empty() && !folder.ends_with('/');
  return std::string(folder).append(slash ? "/" : "").append(name);
}

StatusOr<Fd> OpenFolderIn(int top, std::string_view path) { return Descend(top, path, false); }

StatusOr<Fd> MakeFolderIn(int top, std::string_view path) { return Descend(top, path, true); }

StatusOr<Place> MakePlaceIn(int top, std::string_view path) {
  if (!StaysInside(path)) return InvalidArgument("{} leaves its folder", Excerpt(path, 200));
  const std::size_t name = path.rfind('/') + 1;
  ASSIGN_OR_RETURN(Fd folder, MakeFolderIn(top, path.substr(0, name)));
  return Place{std::move(folder), std::string(path.substr(name))};
}

StatusOr<Fd> CreateFileIn(int folder, const std::string& name, bool executable) {
  const int file = openat(folder, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                          executable ? 0777 : 0666);
  if (file < 0) return Failure("cannot create", name);
  return Fd(file);
}

Status CreateLinkIn(int folder, const std::string& name, const std::string& target) {
  if (symlinkat(target.c_str(), folder, name.c_str()) != 0) return Failure("cannot create", name);
  return OkStatus();
}

StatusOr<Fd> OpenFileIn(int folder, const std::string& name) {
  const int file = openat(folder, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return Failure("cannot open", name);
  return Fd(file);
}

StatusOr<std::string> ReadLinkIn(int folder, const std::string& name) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlinkat(folder, name.c_str(), target.data(), target.size());
  if (size < 0) return Failure("cannot read the link", name);
  return std::string(target.data(), size);
}

StatusOr<std::vector<std::string>> ListFolder(int folder) {
  Fd own(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  DIR* listing = own ? fdopendir(own.get()) : nullptr;
  if (listing == nullptr) return SystemError(errno, "cannot list the folder");
  own.Release();
  std::vector<std::string> names;
  errno = 0;
  while (const dirent* entry = readdir(listing)) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
    errno = 0;
  }
  const int error = errno;
  closedir(listing);
  if (error != 0) return SystemError(error, "cannot list the folder");
  std::ranges::sort(names);
  return names;
}

StatusOr<std::uint64_t> SizeOf(int file) {
  struct stat info{};
  if (fstat(file, &info) != 0) return SystemError(errno, "cannot read");
  return static_cast<std::uint64_t>(info.st_size);
}

StatusOr<std::string> ReadAt(int file, std::uint64_t offset, std::size_t size) {
  std::string data(size, '\0');
  std::size_t done = 0;
  while (done < size) {
    const ssize_t got = TEMP_FAILURE_RETRY(
        pread(file, data.data() + done, size - done, static_cast<off_t>(offset + done)));
    if (got < 0) return SystemError(errno, "cannot read");
    if (got == 0) break;
    done += got;
  }
  data.resize(done);
  return data;
}

StatusOr<std::uint64_t> CopyBytes(int from, std::uint64_t offset, std::uint64_t size, int to) {
  std::uint64_t done = 0;
  while (done < size) {
    auto at = static_cast<off_t>(offset + done);
    const ssize_t copied = copy_file_range(from, &at, to, nullptr, size - done, 0);
    if (copied <= 0) break;  // As between two file systems. A true error will come again.
    done += copied;
  }
  while (done < size) {
    ASSIGN_OR_RETURN(const std::string piece,
                     ReadAt(from, offset + done, std::min(size - done, kPieceBytes)));
    if (piece.empty()) break;
    RETURN_IF_ERROR(WriteAll(to, piece));
    done += piece.size();
  }
  return done;
}

Status WriteTrailerSize(int file, std::uint64_t size) {
  const std::uint64_t stored = htole64(size);
  return WriteAll(file, {reinterpret_cast<const char*>(&stored), sizeof stored});
}

StatusOr<Trailer> FindTrailer(int file) {
  ASSIGN_OR_RETURN(const std::uint64_t length, SizeOf(file));
  ASSIGN_OR_RETURN(const std::string bytes,
                   ReadAt(file, length - std::min(length, kTrailerSizeBytes), kTrailerSizeBytes));
  return ParseTrailer(length, bytes);
}

StatusOr<Trailer> ParseTrailer(std::uint64_t length, std::string_view last_bytes) {
  std::uint64_t stored = 0;
  static_assert(sizeof stored == kTrailerSizeBytes);
  if (length < sizeof stored || last_bytes.size() != sizeof stored) {
    return absl::DataLossError("it is cut short");
  }
  const std::uint64_t end = length - sizeof stored;
  std::memcpy(&stored, last_bytes.data(), last_bytes.size());
  const std::uint64_t size = le64toh(stored);
  if (size > end) return absl::DataLossError("it is cut short");
  return Trailer{end - size, size};
}

Status Publish(int file, const std::string& draft, const std::string& path) {
  if (fsync(file) != 0 || rename(draft.c_str(), path.c_str()) != 0) {
    return SystemError(errno, "cannot write");
  }
  ASSIGN_OR_RETURN(const Fd folder, OpenFile(path.substr(0, path.rfind('/')), O_RDONLY));
  return fsync(folder.get()) == 0 ? OkStatus() : SystemError(errno, "cannot write");
}

}  // namespace armada
