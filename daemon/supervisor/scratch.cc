#include "daemon/supervisor/scratch.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <string>
#include <utility>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/supervisor/account.h"
#include "daemon/supervisor/engine_client.h"

namespace armada {
namespace {

std::string ParentOf(const std::string& path) { return path.substr(0, path.rfind('/')); }

Fd OpenFolder(int parent, const char* name) {
  return Fd(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

// Like mkdir -p below `top`, which nobody else may reach meanwhile. False with errno set.
bool MakeFoldersFor(const supervisor::Account& account, const std::string& top,
                    const std::string& folder) {
  errno = folder.size() >= PATH_MAX ? ENAMETOOLONG : EINVAL;
  if (folder.size() >= PATH_MAX || !folder.starts_with(top + "/")) return false;
  Fd current = OpenFolder(AT_FDCWD, top.c_str());
  for (const std::string_view part : Split(std::string_view(folder).substr(top.size()), '/')) {
    if (part.empty() || part == ".") continue;
    const std::string name(part);
    errno = EINVAL;
    if (name == ".." || name.find('\0') != std::string::npos) return false;
    if (mkdirat(current.get(), name.c_str(), S_IRWXU) != 0 && errno != EEXIST) return false;
    current = OpenFolder(current.get(), name.c_str());
    if (!current || fchown(current.get(), account.uid(), account.gid()) != 0) return false;
  }
  return true;
}

// The step that makes a checkout makes the folders inside it, and a driver makes its own.
const std::string& FolderToMake(const supervisor::PodSpec& pod,
                                const supervisor::ContainerSpec& container) {
  return pod.has_checkout() || container.has_image() ? pod.scratch() : container.folder();
}

Status MakeAccountScratch(const supervisor::PodSpec& pod) {
  const auto failure = [] { return SystemError(errno, "cannot create the job's scratch folder"); };
  const std::string enclosure = ParentOf(pod.scratch());
  if (mkdir(enclosure.c_str(), S_IRWXU) != 0) return failure();
  Status status;
  for (const supervisor::ContainerSpec& container : pod.containers()) {
    if (status.ok() && !MakeFoldersFor(pod.account(), enclosure, FolderToMake(pod, container))) {
      status = failure();
    }
  }
  // Last, so that no other job of the account can put a link in our way.
  if (chmod(enclosure.c_str(), S_IRWXU | S_IXGRP | S_IXOTH) != 0) return failure();
  return status;
}

// Build tools leave read-only folders, whose entries could not be removed.
void MakeWritable(int parent, const char* name) {
  fchmodat(parent, name, S_IRWXU, AT_SYMLINK_NOFOLLOW);
}

// Follows no link. What lies too deep is moved up into `top`, and then this returns true.
bool EmptyFolder(int parent, const char* name, int top, int depth) {
  constexpr int kDeepest = 64;
  Fd opened = OpenFolder(parent, name);
  DIR* listing = opened ? fdopendir(opened.get()) : nullptr;
  if (listing == nullptr) return false;
  const int folder = opened.Release();
  bool moved = false;
  while (const dirent* entry = readdir(listing)) {
    const char* child = entry->d_name;
    if (child == std::string_view(".") || child == std::string_view("..")) continue;
    if (unlinkat(folder, child, 0) == 0 || errno != EISDIR) continue;
    MakeWritable(folder, child);
    if (depth < kDeepest) {
      moved |= EmptyFolder(folder, child, top, depth + 1);
      unlinkat(folder, child, AT_REMOVEDIR);
    } else {
      moved |= renameat(folder, child, top, std::to_string(RandomSeed()).c_str()) == 0;
    }
  }
  closedir(listing);
  return moved;
}

void EmptyTree(const std::string& folder) {
  MakeWritable(AT_FDCWD, folder.c_str());
  const Fd top = OpenFolder(AT_FDCWD, folder.c_str());
  while (top && EmptyFolder(top.get(), ".", top.get(), 0)) {
  }
}

// After a reboot anybody may have put something of their own under the same name.
bool IsOurFolder(const std::string& path) {
  struct stat info{};
  return lstat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid();
}

// False if there is something in it.
bool RemoveIfEmpty(const supervisor::RunRecord& run) {
  const std::string& folder = run.scratch();
  if (rmdir(folder.c_str()) != 0 && errno != ENOENT &&
      (errno != ENOTDIR || unlink(folder.c_str()) != 0)) {
    return false;
  }
  if (run.has_account()) rmdir(ParentOf(folder).c_str());
  return true;
}

void RemoveFolder(const supervisor::RunRecord& run) {
  if (run.scratch().empty() || (run.has_account() && !IsOurFolder(ParentOf(run.scratch()))) ||
      RemoveIfEmpty(run)) {
    return;
  }
  const pid_t child = fork();
  if (child > 0 || (child < 0 && run.has_account())) return;
  if (child == 0) CloseFilesFrom(STDERR_FILENO + 1);  // Our lock and our sockets.
  if (!run.has_account() || ActAs(run.account())) EmptyTree(run.scratch());
  if (run.has_engine() && !run.has_account() && child == 0 && !RemoveIfEmpty(run))
    RemoveForeignFiles(run, run.scratch());
  if (!run.has_account() || seteuid(getuid()) == 0) RemoveIfEmpty(run);
  if (child == 0) _exit(0);
}

}  // namespace

Status MakeScratch(const supervisor::PodSpec& pod) {
  if (pod.has_account()) return MakeAccountScratch(pod);
  if (pod.scratch().empty()) return OkStatus();
  for (const supervisor::ContainerSpec& container : pod.containers()) {
    RETURN_IF_ERROR(MakeFolders(FolderToMake(pod, container)));
  }
  return OkStatus();
}

void RemoveScratch(const supervisor::RunRecord& run) {
  RemoveFolder(run);
  if (!run.has_engine()) return;
  supervisor::RunRecord engines = run;
  engines.set_scratch(run.engine().scratch());
  engines.clear_account();
  RemoveFolder(engines);
}

}  // namespace armada
