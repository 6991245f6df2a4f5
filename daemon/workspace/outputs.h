#pragma once

// The files that an attempt leaves, as one blob: their contents one after another, then a
// v1::Outputs as its trailer.

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/ids.h"
#include "core/git/parts.h"
#include "daemon/blobs/blob_store.h"

namespace armada {

std::string OutputsKey(std::uint64_t job, Id id, std::uint32_t attempt);

// The same by whichever path it is reached.
struct FolderIdentity {
  dev_t device = 0;
  ino_t inode = 0;
};

// Writes the blob of what the patterns match in `folder`, which is inside `top`. A folder that
// matches is taken whole. No link below `top` is followed, and `left_out` is not entered.
Status PackOutputs(const std::string& top, const std::string& folder,
                   const std::vector<std::string>& patterns, FolderIdentity left_out, int blob);

StatusOr<v1::Outputs> ListOutputs(BlobStore& blobs, const std::string& key);

}  // namespace armada
