#include "daemon/blobs/s3_uploads.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/base/folders.h"
#include "core/os/system.h"
#include "daemon/blobs/store_support.h"

namespace armada {
namespace {

constexpr std::uint64_t kUploadPartBytes = std::uint64_t{8} << 20U;
static_assert(kUploadPartBytes >= S3Upload::kLeastPartBytes);
static_assert(kUploadPartBytes * S3Upload::kMaxParts > std::uint64_t{65} << 30U,
              "the largest outputs must fit");
constexpr std::size_t kMaxDrafts = 256;
constexpr auto kLongestDraftPause = std::chrono::minutes(10);

StatusOr<Fd> OpenNamelessFile(const std::string& folder) {
  RETURN_IF_ERROR(MakeFolders(folder));
  const std::string path = fmt::format("{}/{:x}.draft", folder, RandomSeed());
  ASSIGN_OR_RETURN(Fd file, OpenFile(path, O_RDWR | O_CREAT | O_EXCL | O_APPEND));
  unlink(path.c_str());
  return file;
}

StatusOr<std::string> ReadGathered(int file) {
  ASSIGN_OR_RETURN(const std::uint64_t size, SizeOf(file));
  return ReadAt(file, 0, size);
}

}  // namespace

Status S3Uploads::Put(const std::string& name, const BlobPiece& piece) {
  if (piece.offset == 0 && piece.last && !piece.check) {
    Abandon(name, piece.upload);
    return client_.Put(name, piece.data).status();
  }
  if (piece.offset == 0) AbandonOneIdle();
  ASSIGN_OR_RETURN(const std::shared_ptr<Draft> draft,
                   Open({name, piece.upload}, /*may_begin=*/piece.offset == 0));
  const int file = draft->gathered.get();
  ASSIGN_OR_RETURN(const std::uint64_t gathered, SizeOf(file));
  ASSIGN_OR_RETURN(const std::string_view added,
                   BytesBeyond(draft->sent + gathered, piece.offset, piece.data));
  const bool full = gathered + added.size() > kUploadPartBytes;
  if (full && piece.check) return InvalidArgument("it is too large for a blob of its kind");
  RETURN_IF_ERROR(WriteAll(file, added));
  if (!piece.last) return full ? SendPart(name, *draft) : OkStatus();

  if (piece.check) RETURN_IF_ERROR(piece.check(file));
  RETURN_IF_ERROR(Finish(name, *draft));
  Take({name, piece.upload});
  return OkStatus();
}

void S3Uploads::Abandon(const std::string& name, std::uint64_t upload) {
  const std::shared_ptr<Draft> draft = Take({name, upload});
  if (draft != nullptr && draft->parts) client_.AbortUpload(*draft->parts).IgnoreError();
}

StatusOr<std::shared_ptr<S3Uploads::Draft>> S3Uploads::Open(const Name& name, bool may_begin) {
  const std::scoped_lock lock(mutex_);
  auto found = drafts_.find(name);
  if (found == drafts_.end()) {
    if (!may_begin) return absl::OutOfRangeError("the start of the file is not stored");
    if (drafts_.size() >= kMaxDrafts) {
      return Unavailable("{} uploads are under way; try again", kMaxDrafts);
    }
    ASSIGN_OR_RETURN(Fd file, OpenNamelessFile(scratch_folder_));
    found = drafts_.emplace(name, std::make_shared<Draft>(Draft{std::move(file)})).first;
  }
  found->second->used = Clock::now();
  return found->second;
}

Status S3Uploads::SendPart(const std::string& name, Draft& draft) {
  ASSIGN_OR_RETURN(const std::string content, ReadGathered(draft.gathered.get()));
  if (content.empty()) return OkStatus();
  if (!draft.parts) {
    ASSIGN_OR_RETURN(draft.parts, client_.BeginUpload(name));
  }
  RETURN_IF_ERROR(client_.AddPart(*draft.parts, content));
  draft.sent += content.size();
  return ftruncate(draft.gathered.get(), 0) == 0 ? OkStatus() : SystemError(errno, "cannot write");
}

Status S3Uploads::Finish(const std::string& name, Draft& draft) {
  if (draft.parts) {
    RETURN_IF_ERROR(SendPart(name, draft));
    return client_.CompleteUpload(*draft.parts);
  }
  ASSIGN_OR_RETURN(const std::string content, ReadGathered(draft.gathered.get()));
  return client_.Put(name, content).status();
}

std::shared_ptr<S3Uploads::Draft> S3Uploads::Take(const Name& name) {
  const std::scoped_lock lock(mutex_);
  auto taken = drafts_.extract(name);
  return taken ? std::move(taken.mapped()) : nullptr;
}

// One for each that begins is enough to keep up with senders that have gone.
void S3Uploads::AbandonOneIdle() {
  std::unique_lock lock(mutex_);
  const auto idle = std::ranges::find_if(drafts_, [now = Clock::now()](const auto& entry) {
    return entry.second->used + kLongestDraftPause < now && entry.second.use_count() == 1;
  });
  if (idle == drafts_.end()) return;
  const std::shared_ptr<Draft> draft = std::move(drafts_.extract(idle).mapped());
  lock.unlock();
  if (draft->parts) client_.AbortUpload(*draft->parts).IgnoreError();
}

}  // namespace armada
