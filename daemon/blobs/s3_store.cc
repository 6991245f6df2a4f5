#include "daemon/blobs/s3_store.h"

#include <algorithm>
#include <atomic>
#include <set>
#include <utility>

#include "core/os/system.h"
#include "daemon/blobs/key_locks.h"
#include "daemon/blobs/keys.h"
#include "daemon/blobs/object_cache.h"
#include "daemon/blobs/s3_index.h"
#include "daemon/blobs/s3_uploads.h"
#include "daemon/blobs/store_support.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

// A last extent under this size is replaced by a longer one, or a followed log would become an
// object for every line.
constexpr std::uint64_t kLeastExtentBytes = std::uint64_t{128} << 10U;
// A gRPC port has 64 threads, and a server that has just fallen silent must not take them all.
// Executors, who write, wait their turn more readily than people, who read.
constexpr int kMaxCallsForWriter = 24;
constexpr int kMaxCallsForReader = 40;
// A submit of many jobs asks about their snapshot many times.
constexpr Duration kTouchInterval = std::chrono::seconds(5);
// Retention weighs blobs by their size, and an empty one is not free either.
constexpr std::int64_t kLeastBlobBytes = 512;

class S3Store final : public BlobStore {
 public:
  S3Store(const S3StoreOptions& options, std::string scratch_folder)
      : prefix_(options.prefix),
        url_(fmt::format("s3://{}/{}", options.access.bucket, prefix_)),
        client_(options.access),
        index_(client_),
        cache_(client_, options.cache_bytes),
        uploads_(client_, std::move(scratch_folder)) {}

  Status Check() {
    const Status status = client_.Check(prefix_ + "check");
    if (!absl::IsUnavailable(status)) return WithContext(status, "blobs.s3");
    LogWarning("blobs.s3: {}; logs, outputs and snapshots must wait until it is back",
               Message(status));
    return OkStatus();
  }

  StatusOr<std::string> Read(const std::string& key, std::uint64_t offset,
                             std::size_t limit) override {
    return WithBlob(key, kMaxCallsForReader, [&](S3Index::Entry& entry) -> StatusOr<std::string> {
      const BlobLayout& layout = entry.layout;
      if (offset > layout.length()) return absl::OutOfRangeError("past the end");
      return ReadRange(layout, offset, std::min<std::uint64_t>(limit, layout.length() - offset));
    });
  }

  StatusOr<std::optional<BlobInfo>> Find(const std::string& key) override {
    return WithBlob(key, kMaxCallsForReader,
                    [&](const S3Index::Entry& entry) -> StatusOr<std::optional<BlobInfo>> {
                      if (entry.layout.extents.empty()) return std::nullopt;
                      return Describe(prefix_ + key, entry.layout);
                    });
  }

  Status Append(const std::string& key, std::uint64_t offset, std::string_view data) override {
    const auto append = [&](S3Index::Entry& entry) {
      return Extend(prefix_ + key, entry.layout, offset, data);
    };
    ASSIGN_OR_RETURN(const bool grew, WithBlob(key, kMaxCallsForWriter, append));
    if (grew) notifier_.Notify(OwnerOfBlob(key));
    return OkStatus();
  }

  Status PutPiece(const BlobPiece& piece) override {
    const std::string name = prefix_ + piece.key;
    ASSIGN_OR_RETURN(const std::shared_ptr<void> place, Admit(kMaxCallsForWriter));
    const KeyLocks::Lock lock = locks_.Take(name);
    Status refusal;
    BlobPiece checked = piece;
    if (piece.check) checked.check = [&](int file) { return refusal = piece.check(file); };
    Status status = uploads_.Put(name, checked);
    if (piece.last) index_.Forget(name);
    if (piece.last && status.ok()) index_.NoteTouch(name, ToMicros(Now()));
    if (absl::IsNotFound(status)) status = absl::OutOfRangeError(status.message());
    if (refusal.ok()) status = Judge(status);
    if (!status.ok() && !absl::IsUnavailable(status)) uploads_.Abandon(name, piece.upload);
    return status;
  }

  void Abandon(const std::string& key, std::uint64_t upload) override {
    const KeyLocks::Lock lock = locks_.Take(prefix_ + key);
    uploads_.Abandon(prefix_ + key, upload);
  }

  StatusOr<bool> Touch(const std::string& key) override {
    return WithBlob(key, kMaxCallsForReader, [&](S3Index::Entry& entry) -> StatusOr<bool> {
      if (entry.layout.extents.empty()) return false;
      const std::int64_t now_us = ToMicros(Now());
      index_.NoteTouch(prefix_ + key, now_us);
      if (now_us < entry.touch_stored_us + kTouchInterval.count()) return true;
      RETURN_IF_ERROR(client_.Put(TouchName(prefix_ + key), "").status());
      entry.touch_stored_us = now_us;
      return true;
    });
  }

  StatusOr<std::string> FileFor(const std::string&) override {
    return FailedPrecondition("blobs are kept in {}, where no process can write to them", url_);
  }

  StatusOr<std::vector<BlobInfo>> List(const std::string& folder) override {
    ASSIGN_OR_RETURN(S3Listing listing, ListFolder(folder));
    std::vector<BlobInfo> blobs;
    for (const auto& [name, layout] : LayOut(std::move(listing.objects))) {
      // Consoles make an object that stands for the folder.
      if (!name.ends_with('/')) blobs.push_back(Describe(name, layout));
    }
    return blobs;
  }

  StatusOr<std::vector<std::string>> ListFolders(const std::string& folder) override {
    ASSIGN_OR_RETURN(S3Listing listing, ListFolder(folder));
    for (std::string& name : listing.folders) {
      if (name.ends_with('/')) name.pop_back();
      name.erase(0, name.rfind('/') + 1);
    }
    return std::move(listing.folders);
  }

  Status Remove(const std::string& key) override {
    const std::string name = prefix_ + key;
    const KeyLocks::Lock lock = locks_.Take(name);
    return Judge(RemoveObjects(name, {name}));
  }

  Status RemoveListed(std::span<const BlobInfo> blobs, std::int64_t& freed_bytes) override {
    if (blobs.empty()) return OkStatus();
    std::set<std::string, std::less<>> names;
    for (const BlobInfo& blob : blobs) names.insert(prefix_ + blob.key);
    RETURN_IF_ERROR(Judge(RemoveObjects(prefix_ + FolderOfBlob(blobs.front().key) + "/", names)));
    for (const BlobInfo& blob : blobs) freed_bytes += blob.bytes;
    return OkStatus();
  }

  void RemoveFolder(const std::string&) override {}

  Subscription Watch(const std::string& key, Waker waker) override {
    return notifier_.Subscribe(OwnerOfBlob(key), std::move(waker));
  }

  void DropCache() override { index_.ForgetAll(); }

 private:
  StatusOr<std::shared_ptr<void>> Admit(int max_calls) {
    const int calls = ++calls_;
    std::shared_ptr<void> place(this, [this](void*) { --calls_; });
    if (calls > max_calls) return Unavailable("{} calls are waiting for {}", max_calls, url_);
    return place;
  }

  // A bucket or key that goes bad while we run is an outage too. If executors heard anything else,
  // they would give up the logs.
  Status Judge(const Status& status) {
    if (!absl::IsUnavailable(status) && !absl::IsFailedPrecondition(status) &&
        !absl::IsNotFound(status)) {
      return status;
    }
    const Status outage = Unavailable("cannot use {}: {}", url_, Message(status));
    const std::int64_t minute = ToMicros(Now()) / Duration(std::chrono::minutes(1)).count();
    if (warned_in_minute_.exchange(minute) != minute) LogWarning("{}", Message(outage));
    return outage;
  }

  // Calls `use` with the blob's lock held. If the layout proves too short, or names an object that
  // has gone, a former leader may have written since it was listed.
  template <typename Use, typename Result = std::invoke_result_t<Use, S3Index::Entry&>>
  Result WithBlob(const std::string& key, int max_calls, const Use& use) {
    const std::string name = prefix_ + key;
    ASSIGN_OR_RETURN(const std::shared_ptr<void> place, Admit(max_calls));
    const KeyLocks::Lock lock = locks_.Take(name);
    const auto attempt = [&]() -> Result {
      ASSIGN_OR_RETURN(const std::shared_ptr<S3Index::Entry> entry, index_.Load(name));
      return use(*entry);
    };
    Result result = attempt();
    if (absl::IsOutOfRange(result.status()) || absl::IsNotFound(result.status())) {
      index_.Forget(name);
      result = attempt();
    }
    if (!result.ok()) return Judge(result.status());
    return result;
  }

  StatusOr<std::string> ReadRange(const BlobLayout& layout, std::uint64_t offset,
                                  std::size_t size) {
    std::string data;
    while (data.size() < size) {
      const std::uint64_t at = offset + data.size();
      const Extent& extent = layout.ExtentAt(at);
      ASSIGN_OR_RETURN(const std::string more,
                       cache_.Read(extent.object, at - extent.start, size - data.size()));
      data += more;
    }
    return data;
  }

  // Returns whether it wrote anything.
  StatusOr<bool> Extend(const std::string& name, BlobLayout& layout, std::uint64_t offset,
                        std::string_view data) {
    ASSIGN_OR_RETURN(const std::string_view added, BytesBeyond(layout.length(), offset, data));
    std::vector<Extent>& extents = layout.extents;
    if (added.empty() && !extents.empty()) return false;

    const bool replaces = !extents.empty() && extents.back().object.size < kLeastExtentBytes;
    const std::uint64_t start = replaces ? extents.back().start : layout.length();
    ASSIGN_OR_RETURN(std::string content, ReadRange(layout, start, layout.length() - start));
    content += added;
    S3Object object{.key = ExtentName(name, start, start + content.size()), .size = content.size()};
    ASSIGN_OR_RETURN(object.etag, client_.Put(object.key, content));
    cache_.Keep(object, std::move(content));
    if (replaces) {
      // If it stays it does no harm, and goes with the blob.
      client_.Remove({&extents.back().object.key, 1}).IgnoreError();
      cache_.Drop(extents.back().object);
      extents.pop_back();
    } else {
      index_.NoteExtent();
    }
    extents.push_back({start, std::move(object)});
    layout.bytes += std::ssize(added);
    layout.changed_us = ToMicros(Now());
    return true;
  }

  StatusOr<S3Listing> ListFolder(const std::string& folder) {
    StatusOr<S3Listing> listing = client_.List(prefix_ + folder + "/");
    if (!listing.ok()) return Judge(listing.status());
    return listing;
  }

  // The objects of these blobs, whose names begin with `start`.
  Status RemoveObjects(const std::string& start, const std::set<std::string, std::less<>>& names) {
    ASSIGN_OR_RETURN(S3Listing listing, client_.List(start));
    std::vector<std::string> objects;
    for (S3Object& object : listing.objects) {
      if (names.contains(BlobOfObject(object.key))) objects.push_back(std::move(object.key));
    }
    Status status = client_.Remove(objects);
    for (const std::string& name : names) index_.Forget(name);
    return status;
  }

  BlobInfo Describe(const std::string& name, const BlobLayout& layout) {
    return {name.substr(prefix_.size()), std::max(layout.bytes, kLeastBlobBytes),
            index_.ChangedAt(name, layout), layout.length()};
  }

  const std::string prefix_;
  const std::string url_;
  S3Client client_;
  KeyLocks locks_;
  S3Index index_;
  ObjectCache cache_;
  S3Uploads uploads_;
  Notifier notifier_;
  std::atomic<int> calls_ = 0;
  std::atomic<std::int64_t> warned_in_minute_ = 0;
};

}  // namespace

StatusOr<std::unique_ptr<BlobStore>> OpenS3BlobStore(const S3StoreOptions& options,
                                                     std::string scratch_folder) {
  auto store = std::make_unique<S3Store>(options, std::move(scratch_folder));
  RETURN_IF_ERROR(store->Check());
  return store;
}

}  // namespace armada
