#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "core/s3/access.h"
#include "daemon/blobs/blob_store.h"

namespace armada {

struct S3StoreOptions {
  S3Access access;
  std::string prefix;  // Empty, or ends with a slash.
  std::int64_t cache_bytes = std::int64_t{128} << 20U;

  bool operator==(const S3StoreOptions&) const = default;
};

// Fails if the server refuses the bucket or the key, and only warns if it does not answer.
// `scratch_folder` is for uploads that are under way.
StatusOr<std::unique_ptr<BlobStore>> OpenS3BlobStore(const S3StoreOptions& options,
                                                     std::string scratch_folder);

}  // namespace armada
