#pragma once

// The configuration's `blobs`.

#include <memory>
#include <optional>
#include <string>

#include "daemon/blobs/blob_store.h"
#include "daemon/blobs/s3_store.h"

namespace armada {

class Setting;

// At most one is set.
struct BlobSettings {
  std::string folder;
  std::optional<S3StoreOptions> s3;

  bool operator==(const BlobSettings&) const = default;

  // Whether other replicas can reach the blobs.
  bool shared() const { return !folder.empty() || s3.has_value(); }
};

// Paths are relative to `folder`. Reads the secret's file and the AWS_* variables, and contacts
// nothing.
BlobSettings ReadBlobSettings(const Setting& setting, const std::string& folder);

// A job on the daemon's own machine writes straight to a file, which S3 has none of.
void RefuseS3WithOwnNode(const Setting& setting, const BlobSettings& settings, bool node_enabled);

// `own_folder` is the state folder's, which holds the blobs unless they are shared. An S3 server
// that is down is no error, but one that refuses the bucket or the key is.
StatusOr<std::unique_ptr<BlobStore>> OpenBlobStore(const BlobSettings& settings,
                                                   const std::string& own_folder);

}  // namespace armada
