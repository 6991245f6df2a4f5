#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "daemon/notify/notifier.h"

namespace armada {

struct BlobInfo {
  std::string key;
  std::int64_t bytes = 0;  // What it takes up, which for a small blob is more than its length.
  std::int64_t changed_us = 0;
};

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

  virtual bool Has(const std::string& key) = 0;
  // What is right inside `folder`, by key. A folder that does not exist is empty.
  virtual StatusOr<std::vector<BlobInfo>> List(const std::string& folder) = 0;
  // Likewise, the names of its folders.
  virtual StatusOr<std::vector<std::string>> ListFolders(const std::string& folder) = 0;

  // Needs no free space. It is no error if there is no such blob.
  virtual Status Remove(const std::string& key) = 0;
  // Only if it is empty. Nothing may be about to write there.
  virtual void RemoveFolder(const std::string& folder) = 0;

  // Wakes when a blob that shares this key's folder and owner may have grown.
  virtual Subscription Watch(const std::string& key, Waker waker) = 0;
};

std::unique_ptr<BlobStore> MakeFolderBlobStore(std::string root);

}  // namespace armada
