#include "daemon/workspace/snapshot_copy.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

// A shelf takes a description only after its parts, so this one waits in memory.
StatusOr<std::string> ReadDescription(const std::string& name, ReadPiece read) {
  std::string bytes;
  while (bytes.size() <= kMaxDescriptionBytes) {
    ASSIGN_OR_RETURN(const std::string piece, read(name, bytes.size()));
    if (piece.empty()) return bytes;
    bytes += piece;
  }
  return InvalidArgument("the snapshot is described in over {}", HumanBytes(kMaxDescriptionBytes));
}

Status CopyPart(const std::string& name, ReadPiece read, Shelf& shelf) {
  if (!IsPartName(name)) return InvalidArgument("'{}' is not a part's name", Excerpt(name));
  ASSIGN_OR_RETURN(const bool stored, shelf.Has(name));
  v1::PutPartRequest piece;
  piece.set_name(name);
  piece.set_upload(RandomSeed());
  while (!stored && !piece.last()) {
    piece.set_offset(piece.offset() + piece.data().size());
    StatusOr<std::string> data = read(name, piece.offset());
    if (!data.ok()) shelf.Abandon(piece);
    ASSIGN_OR_RETURN(*piece.mutable_data(), std::move(data));
    piece.set_last(piece.data().empty());
    RETURN_IF_ERROR(shelf.PutPiece(piece));
  }
  return OkStatus();
}

}  // namespace

bool HasWholeSnapshot(Shelf& shelf, const std::string& name) {
  const auto has = [&](const std::string& part) { return shelf.Has(part).value_or(false); };
  if (!has(name)) return false;
  const StatusOr<v1::Snapshot> snapshot = shelf.Describe(name);
  return snapshot.ok() && std::ranges::all_of(PartsOf(*snapshot), has);
}

Status CopySnapshot(const std::string& name, ReadPiece read, Shelf& shelf) {
  if (!IsPartName(name)) return InvalidArgument("'{}' is not a part's name", Excerpt(name));
  if (HasWholeSnapshot(shelf, name)) return OkStatus();

  v1::PutPartRequest description;
  description.set_name(name);
  description.set_upload(RandomSeed());
  description.set_last(true);
  ASSIGN_OR_RETURN(*description.mutable_data(), ReadDescription(name, read));
  v1::Snapshot snapshot;
  if (!snapshot.ParseFromString(description.data())) {
    return absl::DataLossError("the control plane's copy of the snapshot is damaged");
  }
  for (const std::string& part : PartsOf(snapshot)) RETURN_IF_ERROR(CopyPart(part, read, shelf));
  return shelf.PutPiece(description);
}

Status TrimSnapshots(BlobStore& blobs, std::int64_t max_bytes, Time spare_since) {
  std::vector<BlobInfo> parts;
  ASSIGN_OR_RETURN(const std::vector<std::string> shelves, blobs.ListFolders("snapshots"));
  for (const std::string& shelf : shelves) {
    ASSIGN_OR_RETURN(const std::vector<BlobInfo> listed, blobs.List("snapshots/" + shelf));
    parts.insert(parts.end(), listed.begin(), listed.end());
  }
  std::ranges::sort(parts, std::greater(), &BlobInfo::changed_us);
  std::int64_t bytes = 0;
  for (const BlobInfo& part : parts) {
    bytes += part.bytes;
    if (bytes > max_bytes && part.changed_us < ToMicros(spare_since)) {
      RETURN_IF_ERROR(blobs.Remove(part.key));
    }
  }
  return OkStatus();
}

}  // namespace armada
