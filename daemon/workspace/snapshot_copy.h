#pragma once

// An executor's copies of the snapshots that its control plane holds.

#include <cstdint>
#include <string>

#include <absl/functional/function_ref.h>

#include "core/base/time.h"
#include "daemon/workspace/snapshots.h"

namespace armada {

// The next bytes of a part, or none at its end, as Uplink::ReadPart gives them.
using ReadPiece =
    absl::FunctionRef<StatusOr<std::string>(const std::string& part, std::uint64_t offset)>;

// Whether Shelf::Open would find all of it. What is found counts as new.
bool HasWholeSnapshot(Shelf& shelf, const std::string& name);

// Reads whatever the shelf lacks of the snapshot `name`, which is the SnapshotPartOf a job. Several
// copies may be under way at once. kNotFound if the control plane lacks it too, as it may for a job
// that names only a URL and a commit.
Status CopySnapshot(const std::string& name, ReadPiece read, Shelf& shelf);

// Removes the parts of all shelves that were used longest ago, until the rest take no more than
// `max_bytes`. It spares those used since `spare_since`. No copy may be under way.
Status TrimSnapshots(BlobStore& blobs, std::int64_t max_bytes, Time spare_since);

}  // namespace armada
