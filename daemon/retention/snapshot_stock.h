#pragma once

// The git snapshots in store (daemon/workspace/snapshots.h), and who needs them.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/blobs/blob_store.h"
#include "daemon/views/view_reader.h"

namespace armada {

struct SnapshotStock {
  struct Snapshot {
    std::vector<std::size_t> parts;   // The first is the one that lists the others.
    std::vector<std::size_t> groups;  // Of the inventory's jobs that use it.
    bool used_out_of_scope = false;
  };

  // With drafts and locks. A part is touched whenever a submit finds it.
  std::vector<BlobInfo> parts;
  std::vector<Snapshot> snapshots;
};

StatusOr<SnapshotStock> ListSnapshots(BlobStore& blobs);

// Notes the users among the jobs numbered `first` to `last`. `group_of` gives nothing for a job
// that is out of scope.
Status FindSnapshotUsers(ViewReader& views, JobNumber first, JobNumber last,
                         absl::FunctionRef<std::optional<std::size_t>(const JobLinkRow&)> group_of,
                         SnapshotStock& stock);

// Spares what a submit has touched since it was listed. Adds what it removed to `freed_bytes`.
Status RemoveSnapshotParts(BlobStore& blobs, std::vector<BlobInfo> parts,
                           std::int64_t& freed_bytes);

}  // namespace armada
