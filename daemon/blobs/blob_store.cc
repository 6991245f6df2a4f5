#include "daemon/blobs/blob_store.h"

namespace armada {

StatusOr<bool> BlobStore::Has(const std::string& key) {
  ASSIGN_OR_RETURN(const std::optional<BlobInfo> found, Find(key));
  return found.has_value();
}

StatusOr<std::uint64_t> BlobStore::LengthOf(const std::string& key) {
  ASSIGN_OR_RETURN(const std::optional<BlobInfo> found, Find(key));
  return found ? found->length : 0;
}

Status BlobStore::RemoveListed(std::span<const BlobInfo> blobs, std::int64_t& freed_bytes) {
  Status result;
  for (const BlobInfo& blob : blobs) {
    const Status removed = Remove(blob.key);
    if (removed.ok()) freed_bytes += blob.bytes;
    result.Update(removed);
  }
  return result;
}

}  // namespace armada
