#pragma once

#include <cstddef>

#include "daemon/blobs/blob_store.h"

namespace armada {

// Gives `to` the logs, outputs and snapshots of `from`, and returns how many blobs it had to write.
// After a failure it can be repeated, and goes on from there. No daemon may be using `to`.
StatusOr<std::size_t> CopyBlobs(BlobStore& from, BlobStore& to);

}  // namespace armada
