#include "core/os/file_systems.h"

#include <linux/magic.h>
#include <sys/vfs.h>

namespace armada {

Storage StorageOf(const std::string& path) {
  struct statfs info{};
  if (statfs(path.c_str(), &info) != 0) return Storage::kDisk;
  switch (static_cast<std::uint32_t>(info.f_type)) {
    case NFS_SUPER_MAGIC:
    case SMB_SUPER_MAGIC:
    case SMB2_SUPER_MAGIC:
    case CIFS_SUPER_MAGIC:
    case AFS_SUPER_MAGIC:
    case AFS_FS_MAGIC:
    case CEPH_SUPER_MAGIC:
      return Storage::kNetwork;
    case TMPFS_MAGIC:
    case RAMFS_MAGIC:
      return Storage::kMemory;
    default:
      return Storage::kDisk;
  }
}

}  // namespace armada
