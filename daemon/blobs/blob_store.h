#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "core/base/status.h"
#include "daemon/notify/notifier.h"

namespace armada {

// Holds what is too large for the log. A key is "<folder>/<owner>.<rest>". Thread-safe.
class BlobStore {
 public:
  virtual ~BlobStore() = default;

  // Up to `limit` bytes from `offset`. A blob that does not exist yet is empty.
  // kOutOfRange if it is shorter than `offset`.
  virtual StatusOr<std::string> Read(const std::string& key, std::uint64_t offset,
                                     std::size_t limit) = 0;

  // A file of this machine whose content becomes the blob, for a process to write to.
  virtual StatusOr<std::string> FileFor(const std::string& key) = 0;

  // Wakes when a blob that shares this key's folder and owner may have grown.
  virtual Subscription Watch(const std::string& key, Waker waker) = 0;
};

std::unique_ptr<BlobStore> MakeFolderBlobStore(std::string root);

}  // namespace armada
