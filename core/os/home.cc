#include "core/os/home.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/file_systems.h"
#include "core/os/system.h"

namespace armada {
namespace {

constexpr std::string_view kFix = "set ARMADA_HOME to a folder of your own on a local disk";

std::string DefaultFolder() {
  if (std::string folder = GetEnv("ARMADA_HOME"); !folder.empty()) return folder;
  // The XDG specification has relative values ignored.
  if (const std::string state = GetEnv("XDG_STATE_HOME"); state.starts_with('/')) {
    return state + "/armada";
  }
  const std::string home = UserFolder();
  return home.empty() ? "" : home + "/.local/state/armada";
}

}  // namespace

StatusOr<Home> Home::Locate(const std::string& folder) {
  std::string path = folder.empty() ? DefaultFolder() : folder;
  if (path.empty()) return FailedPrecondition("this user has no home folder; {}", kFix);
  if (!path.starts_with('/')) {
    ASSIGN_OR_RETURN(const std::string current, CurrentFolder());
    path = current + "/" + path;
  }
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return Home(std::move(path));
}

Status Home::Prepare() const {
  if (const Status made = MakeFolders(folder_); !made.ok()) {
    return FailedPrecondition("{}; {}", Message(made), kFix);
  }
  struct stat info{};
  if (stat(folder_.c_str(), &info) != 0 || !S_ISDIR(info.st_mode)) {
    return FailedPrecondition("the state folder {} is not a folder; {}", folder_, kFix);
  }
  // Whoever can write here can run commands as us. The sticky bit marks a shared folder like /tmp.
  if (info.st_uid != geteuid() || (info.st_mode & S_ISVTX) != 0) {
    return FailedPrecondition("the state folder {} is shared or belongs to another user; {}",
                              folder_, kFix);
  }
  if (StorageOf(folder_) == Storage::kNetwork) {
    return FailedPrecondition(
        "the state folder {} is on a network file system, where the event log is not safe; {}, "
        "such as /var/tmp/armada-{}",
        folder_, kFix, geteuid());
  }
  if ((info.st_mode & 0777U) != 0700 && chmod(folder_.c_str(), 0700) != 0) {
    const int error = errno;
    return SystemError(error, fmt::format("cannot make {} private", folder_));
  }
  return CheckWritable();
}

Status Home::CheckWritable() const {
  for (const std::string& path :
       {event_log(), event_log() + "-wal", event_log() + "-shm", views(), blobs(), scratch(),
        socket(), daemon_log(), daemon_lock(), start_lock(), supervisor_records()}) {
    if (access(path.c_str(), W_OK) == 0 || errno != EACCES) continue;
    return FailedPrecondition(
        "{} cannot be written to; run `chmod -R u+w {}`, or if it is not yours, {}", path,
        ShellQuote(folder_), kFix);
  }
  return OkStatus();
}

}  // namespace armada
