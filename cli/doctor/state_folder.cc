#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/un.h>
#include <unistd.h>

#include "cli/doctor/checks.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/file_systems.h"

namespace armada {
namespace {

constexpr std::int64_t kFullBytes = std::int64_t{8} << 20U;
constexpr std::int64_t kLowBytes = std::int64_t{512} << 20U;

// The folder itself, or the one that it would be made under.
std::string NearestExisting(std::string path) {
  while (path.size() > 1 && !Exists(path)) path.resize(std::max<std::size_t>(1, path.rfind('/')));
  return path;
}

std::string Elsewhere() {
  return fmt::format(
      "set ARMADA_HOME to a folder of your own on a local disk, such as /var/tmp/armada-{}",
      geteuid());
}

// Returns whether a daemon could use it.
bool CheckAccess(const std::string& folder, const std::string& existing, const Check& check) {
  const auto fail = [&](std::string_view problem) {
    check.Fail(fmt::format("{} {}", existing, problem), Elsewhere());
    return false;
  };
  struct stat info{};
  if (stat(existing.c_str(), &info) != 0 || !S_ISDIR(info.st_mode)) return fail("is not a folder");
  const bool made = existing == folder;
  if (made && (info.st_uid != geteuid() || (info.st_mode & S_ISVTX) != 0)) {
    return fail("is shared or belongs to another user");
  }
  if (access(existing.c_str(), W_OK | X_OK) != 0) return fail("cannot be written to");
  if (StorageOf(existing) == Storage::kNetwork) {
    return fail("is on a network file system, where the event log is not safe");
  }
  return true;
}

}  // namespace

void CheckStateFolder(const Home& home, const Check& check) {
  const std::string& folder = home.folder();
  const std::string existing = NearestExisting(folder);
  if (!CheckAccess(folder, existing, check)) return;
  if (!home.CheckWritable().ok()) {
    return check.Fail(folder + " holds files that cannot be written to",
                      "chmod -R u+w " + ShellQuote(folder));
  }

  bool sound = true;
  const auto warn = [&](std::string message, std::string fix) {
    check.Warn(std::move(message), std::move(fix));
    sound = false;
  };
  if (struct stat info{}; stat(folder.c_str(), &info) == 0 && (info.st_mode & 077U) != 0) {
    warn(fmt::format("{} is open to other users (mode {:o}), and holds jobs' environments", folder,
                     info.st_mode & 0777U),
         "chmod 700 " + ShellQuote(folder));
  }
  if (StorageOf(existing) == Storage::kMemory) {
    warn(folder + " is held in memory, so a reboot loses queued jobs and history", Elsewhere());
  }
  if (constexpr std::size_t kMost = sizeof(sockaddr_un::sun_path) - 1;
      home.socket().size() > kMost) {
    warn(fmt::format("the socket's path has {} bytes; armadactl copes, but other clients can "
                     "take only {}",
                     home.socket().size(), kMost),
         "set ARMADA_HOME to a shorter path");
  }

  struct statvfs disk{};
  if (statvfs(existing.c_str(), &disk) != 0 || disk.f_blocks == 0) {
    return check.Note(fmt::format("cannot tell how much room {} has", folder));
  }
  const auto free = static_cast<std::int64_t>(disk.f_bavail * disk.f_frsize);
  const std::string room = fmt::format("{} has {} free", folder, HumanBytes(free));
  const std::string fix =
      "make room, as with `armadactl prune`, or set ARMADA_HOME to a larger disk";
  if (disk.f_files != 0 && disk.f_favail == 0) {
    check.Fail(folder + " is on a disk that can hold no more files", fix);
  } else if (free < kFullBytes) {
    check.Fail(room + ", and a full disk refuses submits", fix);
  } else if (free < kLowBytes) {
    check.Warn(room + ", which jobs' output can soon fill", fix);
  } else if (sound) {
    check.Ok(existing == folder ? room : room + ", and will be made on first use");
  }
}

}  // namespace armada
