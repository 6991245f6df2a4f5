#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "core/base/folders.h"
#include "daemon/blobs/blob_store.h"
#include "daemon/blobs/folder_watcher.h"
#include "daemon/blobs/key_locks.h"
#include "daemon/blobs/keys.h"
#include "daemon/blobs/store_support.h"

namespace armada {
namespace {

// Passes over what vanishes meanwhile.
Status VisitEntries(const std::string& path,
                    const std::function<void(const char*, const struct stat&)>& visit) {
  DIR* const folder = opendir(path.c_str());
  if (folder == nullptr) return errno == ENOENT ? OkStatus() : SystemError(errno, path);
  while (const dirent* entry = readdir(folder)) {
    struct stat info{};
    if (entry->d_name[0] != '.' &&
        fstatat(dirfd(folder), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0) {
      visit(entry->d_name, info);
    }
  }
  closedir(folder);
  return OkStatus();
}

BlobInfo DescribeFile(std::string key, const struct stat& info) {
  constexpr std::int64_t kBlockBytes = 512;
  return {std::move(key), info.st_blocks * kBlockBytes,
          (info.st_mtim.tv_sec * 1'000'000) + (info.st_mtim.tv_nsec / 1000),
          static_cast<std::uint64_t>(info.st_size)};
}

class FolderStore final : public BlobStore {
 public:
  FolderStore(std::string root, bool shared) : root_(std::move(root)), shared_(shared) {}

  StatusOr<std::string> Read(const std::string& key, std::uint64_t offset,
                             std::size_t limit) override {
    ASSIGN_OR_RETURN(const std::uint64_t length, LengthOf(key));
    if (length < offset) return absl::OutOfRangeError("past the end");
    if (length == offset) return "";
    ASSIGN_OR_RETURN(const Fd file, OpenFile(PathOf(key), O_RDONLY));
    return ReadAt(file.get(), offset, std::min<std::uint64_t>(limit, length - offset));
  }

  StatusOr<std::optional<BlobInfo>> Find(const std::string& key) override {
    const std::string path = PathOf(key);
    // NFS asks its server about a file when that is opened, and else trusts what it last heard.
    if (shared_) OpenFile(path, O_RDONLY).IgnoreError();
    struct stat info{};
    if (stat(path.c_str(), &info) == 0) return DescribeFile(key, info);
    if (errno == ENOENT) return std::nullopt;
    return Classify(SystemError(errno, path));
  }

  Status Append(const std::string& key, std::uint64_t offset, std::string_view data) override {
    return Classify(Extend(key, offset, data).status());
  }

  Status PutPiece(const BlobPiece& piece) override {
    const std::string draft = DraftOf(piece.key, piece.upload);
    const Status status = Classify([&] {
      ASSIGN_OR_RETURN(const Fd file, Extend(draft, piece.offset, piece.data));
      if (!piece.last) return OkStatus();
      if (piece.check) RETURN_IF_ERROR(piece.check(file.get()));
      return Publish(file.get(), PathOf(draft), PathOf(piece.key));
    }());
    if (!status.ok() && !absl::IsUnavailable(status)) Abandon(piece.key, piece.upload);
    return status;
  }

  void Abandon(const std::string& key, std::uint64_t upload) override {
    Remove(DraftOf(key, upload)).IgnoreError();
  }

  StatusOr<bool> Touch(const std::string& key) override {
    const std::string path = PathOf(key);
    if (utimensat(AT_FDCWD, path.c_str(), nullptr, 0) == 0) return true;
    if (errno == ENOENT) return false;
    return Classify(SystemError(errno, path));
  }

  StatusOr<std::string> FileFor(const std::string& key) override {
    RETURN_IF_ERROR(MakeFolders(PathOf(FolderOfBlob(key))));
    return PathOf(key);
  }

  StatusOr<std::vector<BlobInfo>> List(const std::string& folder) override {
    std::vector<BlobInfo> blobs;
    RETURN_IF_ERROR(VisitEntries(PathOf(folder), [&](const char* name, const struct stat& info) {
      if (!S_ISDIR(info.st_mode)) blobs.push_back(DescribeFile(folder + "/" + name, info));
    }));
    std::ranges::sort(blobs, {}, &BlobInfo::key);
    return blobs;
  }

  StatusOr<std::vector<std::string>> ListFolders(const std::string& folder) override {
    std::vector<std::string> names;
    RETURN_IF_ERROR(VisitEntries(PathOf(folder), [&](const char* name, const struct stat& info) {
      if (S_ISDIR(info.st_mode)) names.emplace_back(name);
    }));
    return names;
  }

  Status Remove(const std::string& key) override {
    const std::string path = PathOf(key);
    if (unlink(path.c_str()) == 0 || errno == ENOENT) return OkStatus();
    const int error = errno;
    return SystemError(error, "cannot remove " + path);
  }

  void RemoveFolder(const std::string& folder) override { rmdir(PathOf(folder).c_str()); }

  Subscription Watch(const std::string& key, Waker waker) override {
    const std::string folder = PathOf(FolderOfBlob(key));
    MakeFolders(folder).IgnoreError();
    std::call_once(watching_, [this] { watcher_.emplace(); });
    return watcher_->Watch(folder, OwnerOfBlob(key), std::move(waker));
  }

 private:
  std::string PathOf(const std::string& key) const { return root_ + "/" + key; }

  static std::string DraftOf(const std::string& key, std::uint64_t upload) {
    return fmt::format("{}.{:x}.draft", key, upload);
  }

  StatusOr<Fd> Extend(const std::string& key, std::uint64_t offset, std::string_view data) {
    ASSIGN_OR_RETURN(const std::string path, FileFor(key));
    ASSIGN_OR_RETURN(Fd file, OpenFile(path, O_RDWR | O_CREAT));
    // Not a lock on the file, which a leader that has been paused would keep from the next.
    const KeyLocks::Lock lock = locks_.Take(key);
    ASSIGN_OR_RETURN(const std::uint64_t length, SizeOf(file.get()));
    ASSIGN_OR_RETURN(const std::string_view added, BytesBeyond(length, offset, data));
    if (!added.empty()) {
      lseek(file.get(), static_cast<off_t>(length), SEEK_SET);
      RETURN_IF_ERROR(WriteAll(file.get(), added));
    }
    // Even for a repeat, as whoever wrote it first may have died before the sync.
    if (shared_) RETURN_IF_ERROR(Sync(file.get(), key, /*with_folders=*/offset == 0));
    return file;
  }

  Status Sync(int file, std::string key, bool with_folders) const {
    if (fsync(file) != 0) return SystemError(errno, "cannot write");
    while (with_folders && !key.empty()) {
      key.resize(key.find('/') == std::string::npos ? 0 : key.rfind('/'));
      ASSIGN_OR_RETURN(const Fd folder, OpenFile(PathOf(key), O_RDONLY));
      if (fsync(folder.get()) != 0) return SystemError(errno, "cannot write");
    }
    return OkStatus();
  }

  // A file server that is away shows as an I/O error, a time-out or a stale handle, for which
  // SystemError has no code of their own.
  Status Classify(const Status& status) const {
    if (!shared_ || !absl::IsFailedPrecondition(status)) return status;
    for (const int error : {EIO, ESTALE, ETIMEDOUT, ENOTCONN}) {
      if (Message(status).ends_with(Message(SystemError(error, "")))) {
        return Unavailable("the shared folder {} is out of order: {}", root_, Message(status));
      }
    }
    return status;
  }

  const std::string root_;
  const bool shared_;
  KeyLocks locks_;
  std::once_flag watching_;
  std::optional<FolderWatcher> watcher_;
};

}  // namespace

std::unique_ptr<BlobStore> MakeFolderBlobStore(std::string root) {
  return std::make_unique<FolderStore>(std::move(root), /*shared=*/false);
}

std::unique_ptr<BlobStore> MakeSharedFolderBlobStore(std::string root) {
  return std::make_unique<FolderStore>(std::move(root), /*shared=*/true);
}

}  // namespace armada
