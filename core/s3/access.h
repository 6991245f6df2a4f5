#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace armada {

// Where a bucket is, and the key that opens it.
struct S3Access {
  std::string bucket;
  std::string endpoint;  // A URL with no path. Empty for Amazon's own.
  std::string region;
  std::optional<bool> path_style;  // Whether the bucket is in the path, and not in the host's name.
  std::string ca_file;             // PEM. If given, no other authority is trusted.
  std::string key_id;
  std::string secret;
  std::string session_token;

  bool operator==(const S3Access&) const = default;

  // The scheme, host and port of requests, and the start of their paths.
  std::string Origin() const;
  std::string Root() const;
};

// Takes what `access` lacks from the AWS_* variables. The key is taken whole or not at all. No file
// and no metadata service is asked.
void FillFromEnvironment(S3Access& access);

Status CheckBucketName(std::string_view name);
Status CheckS3Endpoint(std::string_view url);
Status CheckS3Region(std::string_view region);

}  // namespace armada
