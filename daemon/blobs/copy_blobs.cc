#include "daemon/blobs/copy_blobs.h"

#include <algorithm>

namespace armada {
namespace {

constexpr std::size_t kCopiedPieceBytes = std::size_t{2} << 20U;
constexpr std::uint64_t kComparedBytes = 4096;

// Unfinished uploads, and what a daemon makes again when it needs it.
bool IsPassing(const BlobInfo& blob) {
  return blob.key.ends_with(".draft") || blob.key.ends_with(".lock") ||
         blob.key.ends_with(".marks");
}

// A job can empty its log and write it anew.
StatusOr<bool> BeginsAlike(BlobStore& from, BlobStore& to, const BlobInfo& blob,
                           std::uint64_t copied) {
  if (copied > blob.length) return false;
  const std::uint64_t size = std::min(copied, kComparedBytes);
  ASSIGN_OR_RETURN(const std::string original, from.Read(blob.key, copied - size, size));
  ASSIGN_OR_RETURN(const std::string copy, to.Read(blob.key, copied - size, size));
  return original == copy;
}

// Returns whether anything was lacking.
StatusOr<bool> CopyBlob(BlobStore& from, BlobStore& to, const BlobInfo& blob, bool grows) {
  ASSIGN_OR_RETURN(const std::optional<BlobInfo> had, to.Find(blob.key));
  std::uint64_t offset = 0;
  if (had) {
    ASSIGN_OR_RETURN(const bool alike, BeginsAlike(from, to, blob, had->length));
    if (alike && had->length == blob.length) return false;
    if (alike && grows) offset = had->length;
    if (offset == 0) RETURN_IF_ERROR(to.Remove(blob.key));
  }
  if (!grows) to.Abandon(blob.key, 0);
  for (bool last = false; !last; offset += kCopiedPieceBytes) {
    ASSIGN_OR_RETURN(const std::string data, from.Read(blob.key, offset, kCopiedPieceBytes));
    last = data.size() < kCopiedPieceBytes;
    if (last && offset + data.size() < blob.length) {
      return FailedPrecondition("it was removed meanwhile; stop the daemon, and copy again");
    }
    RETURN_IF_ERROR(
        grows ? to.Append(blob.key, offset, data)
              : to.PutPiece({.key = blob.key, .offset = offset, .data = data, .last = last}));
  }
  return true;
}

}  // namespace

StatusOr<std::size_t> CopyBlobs(BlobStore& from, BlobStore& to) {
  std::size_t written = 0;
  for (const std::string kind : {"logs", "outputs", "snapshots"}) {
    ASSIGN_OR_RETURN(const std::vector<std::string> folders, from.ListFolders(kind));
    for (const std::string& folder : folders) {
      ASSIGN_OR_RETURN(std::vector<BlobInfo> blobs, from.List(fmt::format("{}/{}", kind, folder)));
      std::erase_if(blobs, IsPassing);
      // Whoever finds a snapshot takes its parts to be there too.
      std::ranges::stable_partition(
          blobs, [](const BlobInfo& blob) { return !blob.key.ends_with(".snapshot"); });
      for (const BlobInfo& blob : blobs) {
        const StatusOr<bool> copied = CopyBlob(from, to, blob, /*grows=*/kind == "logs");
        RETURN_IF_ERROR(WithContext(copied.status(), "cannot copy " + blob.key));
        if (*copied) ++written;
      }
    }
  }
  return written;
}

}  // namespace armada
