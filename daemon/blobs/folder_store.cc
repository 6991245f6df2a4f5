#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <map>
#include <thread>
#include <utility>

#include "core/base/files.h"
#include "daemon/blobs/blob_store.h"
#include "daemon/notify/doorbell.h"

namespace armada {
namespace {

// How often watchers look when the system has no inotify watch to spare.
constexpr int kFallbackPollMs = 100;

std::string FolderOf(const std::string& key) { return key.substr(0, key.rfind('/')); }

std::string OwnerOf(std::string_view name) {
  name.remove_prefix(name.rfind('/') + 1);
  return std::string(name.substr(0, name.find('.')));
}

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

class FolderStore final : public BlobStore {
 public:
  explicit FolderStore(std::string root)
      : root_(std::move(root)),
        inotify_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)),
        thread_([this](const std::stop_token& stop) { WatchFolders(stop); }) {}

  ~FolderStore() override {
    thread_.request_stop();
    doorbell_.Ring();
  }

  StatusOr<std::string> Read(const std::string& key, std::uint64_t offset,
                             std::size_t limit) override {
    const std::string path = root_ + "/" + key;
    struct stat info{};
    if (stat(path.c_str(), &info) != 0 && errno != ENOENT) return SystemError(errno, path);
    if (std::cmp_less(info.st_size, offset)) return absl::OutOfRangeError("past the end");
    if (std::cmp_equal(info.st_size, offset)) return "";

    ASSIGN_OR_RETURN(const Fd fd, OpenFile(path, O_RDONLY));
    std::string data(std::min<std::uint64_t>(limit, info.st_size - offset), '\0');
    const ssize_t size =
        TEMP_FAILURE_RETRY(pread(fd.get(), data.data(), data.size(), static_cast<off_t>(offset)));
    if (size < 0) return SystemError(errno, path);
    data.resize(size);
    return data;
  }

  StatusOr<std::string> FileFor(const std::string& key) override {
    RETURN_IF_ERROR(MakeFolders(root_ + "/" + FolderOf(key)));
    return root_ + "/" + key;
  }

  bool Has(const std::string& key) override { return Exists(root_ + "/" + key); }

  StatusOr<std::vector<BlobInfo>> List(const std::string& folder) override {
    constexpr std::int64_t kBlockBytes = 512;
    std::vector<BlobInfo> blobs;
    RETURN_IF_ERROR(
        VisitEntries(root_ + "/" + folder, [&](const char* name, const struct stat& info) {
          if (S_ISDIR(info.st_mode)) return;
          blobs.push_back({folder + "/" + name, info.st_blocks * kBlockBytes,
                           (info.st_mtim.tv_sec * 1'000'000) + (info.st_mtim.tv_nsec / 1000)});
        }));
    std::ranges::sort(blobs, {}, &BlobInfo::key);
    return blobs;
  }

  StatusOr<std::vector<std::string>> ListFolders(const std::string& folder) override {
    std::vector<std::string> names;
    RETURN_IF_ERROR(
        VisitEntries(root_ + "/" + folder, [&](const char* name, const struct stat& info) {
          if (S_ISDIR(info.st_mode)) names.emplace_back(name);
        }));
    return names;
  }

  Status Remove(const std::string& key) override {
    const std::string path = root_ + "/" + key;
    if (unlink(path.c_str()) == 0 || errno == ENOENT) return OkStatus();
    const int error = errno;
    return SystemError(error, "cannot remove " + path);
  }

  void RemoveFolder(const std::string& folder) override { rmdir((root_ + "/" + folder).c_str()); }

  Subscription Watch(const std::string& key, Waker waker) override {
    const std::string folder = root_ + "/" + FolderOf(key);
    MakeFolders(folder).IgnoreError();
    const std::scoped_lock lock(mutex_);
    // Watching a folder twice gives the same descriptor, and failing gives -1.
    const int watch = inotify_add_watch(inotify_.get(), folder.c_str(), IN_MODIFY);
    ++watchers_[watch];
    if (watch < 0) doorbell_.Ring();
    return {this,
            [this, watch, inner = notifier_.Subscribe(OwnerOf(key), std::move(waker))](void*) {
              const std::scoped_lock relock(mutex_);
              if (--watchers_[watch] > 0) return;
              watchers_.erase(watch);
              inotify_rm_watch(inotify_.get(), watch);
            }};
  }

 private:
  void WatchFolders(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::array<pollfd, 2> fds = {{{inotify_.get(), POLLIN, 0}, {doorbell_.fd(), POLLIN, 0}}};
      const bool polling = HasUnwatchedFolder();
      poll(fds.data(), fds.size(), polling ? kFallbackPollMs : -1);
      if (fds[0].revents != 0) ReadEvents();
      if (fds[1].revents != 0) doorbell_.Clear();
      if (polling) notifier_.NotifyAll();
    }
  }

  bool HasUnwatchedFolder() {
    const std::scoped_lock lock(mutex_);
    return watchers_.contains(-1);
  }

  void ReadEvents() {
    std::array<char, 16384> buffer;
    const ssize_t size = read(inotify_.get(), buffer.data(), buffer.size());
    for (ssize_t at = 0; at < size;) {
      inotify_event event{};
      std::memcpy(&event, buffer.data() + at, sizeof event);
      at += sizeof event;
      if ((event.mask & IN_Q_OVERFLOW) != 0) notifier_.NotifyAll();
      if (event.len > 0) notifier_.Notify(OwnerOf(buffer.data() + at));
      at += event.len;
    }
  }

  const std::string root_;
  const Fd inotify_;
  Doorbell doorbell_;
  Notifier notifier_;
  std::mutex mutex_;
  std::map<int, int> watchers_;  // How many subscriptions use each watch descriptor.
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<BlobStore> MakeFolderBlobStore(std::string root) {
  return std::make_unique<FolderStore>(std::move(root));
}

}  // namespace armada
