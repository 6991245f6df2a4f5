#pragma once

// Which objects make up a blob in S3. Their names are part of the stored format:
//
//   <key>                 a blob that was put whole
//   <key>~<start>-<end>   those bytes of a blob that grows, since an object cannot
//   <key>~touched         nothing but the time of the last Touch
//
// Extents may overlap, and then agree. None is ever given other content, so a write that a former
// leader makes late can neither shorten a log nor repeat part of it.

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "core/s3/client.h"

namespace armada {

struct Extent {
  std::uint64_t start = 0;
  S3Object object;

  std::uint64_t end() const { return start + object.size; }
};

struct BlobLayout {
  // From 0 and with no gap, each ending after the one before. None if the blob does not exist.
  std::vector<Extent> extents;
  std::int64_t changed_us = 0;
  std::int64_t bytes = 0;  // With objects that are of no use.

  std::uint64_t length() const { return extents.empty() ? 0 : extents.back().end(); }
  const Extent& ExtentAt(std::uint64_t offset) const;
};

std::string ExtentName(std::string_view blob, std::uint64_t start, std::uint64_t end);
std::string TouchName(std::string_view blob);
std::string_view BlobOfObject(std::string_view name);

// By the name of their blob.
std::map<std::string, BlobLayout> LayOut(std::vector<S3Object> objects);

// The layouts of the blobs that were used lately. Thread-safe.
class S3Index {
 public:
  // Only for whoever holds its blob's lock.
  struct Entry {
    BlobLayout layout;
    bool listed = false;
    std::int64_t touch_stored_us = 0;
  };

  explicit S3Index(S3Client& client) : client_(client) {}

  // Lists the blob's objects unless they are known. The caller holds its lock.
  StatusOr<std::shared_ptr<Entry>> Load(const std::string& blob);
  // Counts against the bound.
  void NoteExtent();
  void Forget(const std::string& blob);
  void ForgetAll();

  // S3's own times are coarse, and follow a touch only now and then.
  void NoteTouch(const std::string& blob, std::int64_t now_us);
  std::int64_t ChangedAt(const std::string& blob, const BlobLayout& layout);

 private:
  void Grow(std::size_t weight);  // Needs the mutex.

  S3Client& client_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Entry>> entries_;
  std::map<std::string, std::int64_t> touched_us_;
  std::size_t weight_ = 0;  // No less than the number of entries and their extents.
};

}  // namespace armada
