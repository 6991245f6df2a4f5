#include "daemon/supervisor/mounts.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>

#include "core/base/folders.h"
#include "core/base/text.h"

namespace armada {
namespace {

using supervisor::Mount;

// Not made with a mode alone: another container may be doing the same, and umask would narrow it.
void MakeFolder(const std::string& path, mode_t mode) {
  const mode_t mask = umask(0);
  mkdir(path.c_str(), mode);
  umask(mask);
}

// A link on the way means something else inside the container, so it is left to the engine, which
// also says what is wrong with a folder that cannot be made.
void MakeWorkingFolder(const std::string& top, const std::string& folder) {
  const StatusOr<Fd> opened = OpenFile(top, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (!opened.ok()) return;
  const mode_t mask = umask(0);
  MakeFolderIn(opened->get(), folder).IgnoreError();
  umask(mask);
}

StatusOr<std::string> Resolve(const std::string& path) {
  std::array<char, PATH_MAX> buffer{};
  if (realpath(path.c_str(), buffer.data()) != nullptr) return buffer.data();
  return InvalidArgument("{}; create it, or give the hostPath the type DirectoryOrCreate",
                         Message(SystemError(errno, "cannot mount " + Excerpt(path, 200))));
}

void Create(const Mount& mount) {
  const std::string& path = mount.source();
  if (mount.kind() == Mount::EMPTY_DIR) {
    // For any user of any image, since the folder around it is private. An account's is its own.
    MakeFolder(path, 0777);
    if (struct stat info{}; stat(path.c_str(), &info) == 0 && info.st_uid == geteuid()) {
      chmod(path.c_str(), 0777);
    }
  } else if (mount.kind() == Mount::FOLDER_OR_CREATE) {
    for (std::size_t end = 0; end != std::string::npos;) {
      end = path.find('/', end + 1);
      MakeFolder(path.substr(0, end), 0755);
    }
  } else if (mount.kind() == Mount::FILE_OR_CREATE && mknod(path.c_str(), S_IFREG, 0) == 0) {
    chmod(path.c_str(), 0644);
  }
}

}  // namespace

StatusOr<std::string> PrepareMount(const Mount& mount) {
  Create(mount);
  ASSIGN_OR_RETURN(const std::string volume, Resolve(mount.source()));
  struct stat info{};
  stat(volume.c_str(), &info);
  const bool folder = mount.kind() == Mount::FOLDER || mount.kind() == Mount::FOLDER_OR_CREATE;
  const bool file = mount.kind() == Mount::FILE || mount.kind() == Mount::FILE_OR_CREATE;
  if ((folder && !S_ISDIR(info.st_mode)) || (file && !S_ISREG(info.st_mode))) {
    return InvalidArgument("cannot mount {}: it is not a {}; correct the hostPath or its type",
                           Excerpt(mount.source(), 200), folder ? "folder" : "file");
  }

  std::string path = volume;
  for (const std::string_view part : Split(mount.sub_path(), '/')) {
    if (part.empty()) continue;
    path = fmt::format("{}/{}", path, part);
    MakeFolder(path, info.st_mode & ACCESSPERMS);
    ASSIGN_OR_RETURN(path, Resolve(path));
    if (volume != "/" && path != volume && !path.starts_with(volume + "/")) {
      return InvalidArgument("the subPath {} is a link out of its volume; name a path inside it",
                             Excerpt(mount.sub_path()));
    }
  }
  if (path.find(':') != std::string::npos) {
    return InvalidArgument("cannot mount {}: an engine takes no path with a colon; rename it",
                           Excerpt(path, 200));
  }
  if (!mount.working_folder().empty()) MakeWorkingFolder(path, mount.working_folder());
  // z lets containers use it under SELinux. It relabels, so it is not for the user's own files.
  return fmt::format("--volume={}:{}:{}{}", path, mount.target(), mount.read_only() ? "ro" : "rw",
                     mount.kind() == Mount::EMPTY_DIR ? ",z" : "");
}

}  // namespace armada
