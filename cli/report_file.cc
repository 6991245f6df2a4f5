#include "cli/report_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

// Ours that `path` names, as /dev/stdout does, or -1.
int OwnStreamAt(const std::string& path) {
  struct stat named{};
  if (stat(path.c_str(), &named) != 0) return -1;
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat own{};
    if (fstat(fd, &own) == 0 && own.st_dev == named.st_dev && own.st_ino == named.st_ino) return fd;
  }
  return -1;
}

// A link stays a link.
std::string Resolved(const std::string& path) {
  std::array<char, PATH_MAX> buffer{};
  return realpath(path.c_str(), buffer.data()) != nullptr ? buffer.data() : path;
}

// Beside the file, so that it can be renamed, and under a name that no search for reports finds.
std::string DraftFor(const std::string& file) {
  return fmt::format("{}.armadactl-{:016x}.tmp", file.substr(0, file.rfind('/') + 1), RandomSeed());
}

}  // namespace

Status CheckReportPath(const std::string& path) {
  struct stat info{};
  const int missing = stat(path.c_str(), &info) == 0 ? 0 : errno;
  if (path == "-") return InvalidArgument("--junit: for standard output, name /dev/stdout");
  if (path.ends_with('/') || S_ISDIR(info.st_mode)) {
    return InvalidArgument("--junit: {} is a folder; name a file in it", Excerpt(path, PATH_MAX));
  }
  int error = missing == ENOENT ? 0 : missing;
  if (error == 0 && CanRewriteReport(path)) {
    const std::string draft = DraftFor(Resolved(path));
    const Fd fd(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    error = fd ? 0 : errno;
    if (fd) unlink(draft.c_str());
  } else if (error == 0 && OwnStreamAt(path) < 0 && access(path.c_str(), W_OK) != 0) {
    error = errno;
  }
  if (error == 0) return OkStatus();
  return InvalidArgument("--junit: {}; {}",
                         Message(SystemError(error, "cannot write " + Excerpt(path, PATH_MAX))),
                         error == ENOENT ? "create its folder first" : "choose another place");
}

bool CanRewriteReport(const std::string& path) {
  struct stat info{};
  return stat(path.c_str(), &info) != 0 || (S_ISREG(info.st_mode) && OwnStreamAt(path) < 0);
}

Status ReplaceReport(const std::string& path, absl::FunctionRef<Status(int)> write) {
  if (const int own = OwnStreamAt(path); own >= 0) return write(own);
  if (!CanRewriteReport(path)) {
    ASSIGN_OR_RETURN(const Fd device, OpenFile(path, O_WRONLY));
    return write(device.get());
  }
  const std::string file = Resolved(path);
  const std::string draft = DraftFor(file);
  ASSIGN_OR_RETURN(Fd fd, OpenFile(draft, O_WRONLY | O_CREAT | O_EXCL, 0666));
  Status status = write(fd.get());
  if (status.ok() && (close(fd.Release()) != 0 || rename(draft.c_str(), file.c_str()) != 0)) {
    status = SystemError(errno, "cannot write");
  }
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

}  // namespace armada
