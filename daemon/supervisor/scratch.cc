#include "daemon/supervisor/scratch.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "core/os/system.h"

namespace armada {
namespace {

namespace fs = std::filesystem;

void RemoveTree(const fs::path& root) {
  // Build tools leave read-only folders, whose entries could not be removed. Links are not
  // followed.
  std::error_code ignored;
  if (fs::symlink_status(root, ignored).type() == fs::file_type::directory) {
    fs::permissions(root, fs::perms::owner_all, fs::perm_options::add, ignored);
    std::error_code error;
    for (fs::recursive_directory_iterator entry(root, error), end; !error && entry != end;
         entry.increment(error)) {
      if (entry->symlink_status(ignored).type() == fs::file_type::directory) {
        fs::permissions(entry->path(), fs::perms::owner_all, fs::perm_options::add, ignored);
      }
    }
  }
  fs::remove_all(root, ignored);
}

}  // namespace

void RemoveScratch(const std::string& folder) {
  if (folder.empty() || rmdir(folder.c_str()) == 0 || errno == ENOENT) return;
  const pid_t child = fork();
  if (child > 0) return;
  if (child == 0) CloseFilesFrom(STDERR_FILENO + 1);  // Our lock and our sockets.
  RemoveTree(folder);
  if (child == 0) _exit(0);
}

}  // namespace armada
