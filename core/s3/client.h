#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/s3/transport.h"

namespace armada {

struct S3Object {
  std::string key;
  std::string etag;  // Changes with its content.
  std::uint64_t size = 0;
  std::int64_t changed_us = 0;
};

struct S3Listing {
  std::vector<S3Object> objects;
  std::vector<std::string> folders;  // Whole prefixes, with their last slash.
};

// An object that is being stored in parts, as one that does not fit in memory must be.
struct S3Upload {
  static constexpr std::size_t kLeastPartBytes = std::size_t{5} << 20U;  // But for the last.
  static constexpr std::size_t kMaxParts = 10'000;

  std::string key;
  std::string id;
  std::vector<std::string> etags;  // Of the parts so far.
};

// One bucket of S3, or of a server that speaks its protocol. Thread-safe. Calls block, and try a
// few times. No error shows the secret.
//
// kUnavailable: the server is down, silent or busy. A write may have been made all the same.
// kNotFound: there is no such object or upload.
// kFailedPrecondition: the bucket, the key or another setting is wrong.
class S3Client {
 public:
  explicit S3Client(S3Access access) : transport_(std::move(access)) {}

  // Tries once, briefly, to list, write, read and remove an object of this key.
  Status Check(const std::string& key);

  // What begins with `prefix` and has no slash after it, by key, however many pages that takes.
  StatusOr<S3Listing> List(const std::string& prefix);
  // Fewer bytes only at the object's end. `size` is not 0.
  StatusOr<std::string> Get(const std::string& key, std::uint64_t offset, std::size_t size);
  // Returns its etag.
  StatusOr<std::string> Put(const std::string& key, std::string_view content);
  // It is no error if some do not exist.
  Status Remove(std::span<const std::string> keys);

  StatusOr<S3Upload> BeginUpload(const std::string& key);
  Status AddPart(S3Upload& upload, std::string_view content);
  // The object exists from now on.
  Status CompleteUpload(const S3Upload& upload);
  Status AbortUpload(const S3Upload& upload);

 private:
  StatusOr<S3Reply> Try(const S3Request& request);
  StatusOr<S3Reply> Call(const S3Request& request);

  S3Transport transport_;
};

}  // namespace armada
