#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "core/s3/client.h"

namespace armada {

// Reads objects in blocks, and keeps the latest in memory. A block is known by its object's etag,
// so it is never stale. Thread-safe.
class ObjectCache {
 public:
  ObjectCache(S3Client& client, std::size_t max_bytes) : client_(client), max_bytes_(max_bytes) {}

  // At least one byte, and no more than the block of `offset` has. kNotFound if the object has
  // gone, or is shorter than it was.
  StatusOr<std::string> Read(const S3Object& object, std::uint64_t offset, std::size_t limit);

  // For an object that was just written.
  void Keep(const S3Object& object, std::string content);
  void Drop(const S3Object& object);

 private:
  using Block = std::shared_ptr<const std::string>;
  using Blocks = std::list<std::pair<std::string, Block>>;

  Block Find(const std::string& name);
  void Add(const std::string& name, Block block);
  void Erase(Blocks::iterator entry);  // Needs the mutex.

  S3Client& client_;
  const std::size_t max_bytes_;
  std::mutex mutex_;
  std::size_t bytes_ = 0;
  Blocks blocks_;  // The latest used is first.
  std::map<std::string, Blocks::iterator> by_name_;
};

}  // namespace armada
