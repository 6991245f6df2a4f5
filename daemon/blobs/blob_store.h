#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "daemon/notify/notifier.h"

namespace armada {

struct BlobInfo {
  std::string key;
  std::int64_t bytes = 0;  // What it takes up, which for a small blob is more than its length.
  std::int64_t changed_us = 0;
  std::uint64_t length = 0;
};

// Some of a blob that nobody may see until it is whole.
struct BlobPiece {
  std::string key;
  std::uint64_t upload = 0;  // Keeps apart those who send the same key at once.
  std::uint64_t offset = 0;
  std::string_view data;
  bool last = false;
  // If set, it may refuse the whole, which it is given as an open file. Only for a small blob.
  std::function<Status(int file)> check;
};

// Holds what is too large for the log. A key is "<folder>/<owner>.<rest>". Thread-safe.
//
// A blob either grows, by Append, or is put whole, by PutPiece. Replicas can share a store, if one
// uses it at a time. What such a store has accepted survives the loss of this machine, and while it
// cannot be reached its calls give kUnavailable and can be repeated.
class BlobStore {
 public:
  virtual ~BlobStore() = default;

  // Up to `limit` bytes from `offset`. A blob that does not exist yet is empty.
  // kOutOfRange if it is shorter than `offset`.
  virtual StatusOr<std::string> Read(const std::string& key, std::uint64_t offset,
                                     std::size_t limit) = 0;
  virtual StatusOr<std::optional<BlobInfo>> Find(const std::string& key) = 0;
  StatusOr<bool> Has(const std::string& key);
  // 0 if it does not exist.
  StatusOr<std::uint64_t> LengthOf(const std::string& key);

  // Makes the blob if need be, and adds what `data` holds beyond its end. What it has already stays
  // as it is, since somebody may have read it. kOutOfRange if it is shorter than `offset`.
  virtual Status Append(const std::string& key, std::uint64_t offset, std::string_view data) = 0;

  // The blob exists, durably, once its last piece is taken. A piece may come twice. Those before
  // the last may be lost, and then the next is kOutOfRange. Any error but kUnavailable ends the
  // upload.
  virtual Status PutPiece(const BlobPiece& piece) = 0;
  // Drops the pieces so far.
  virtual void Abandon(const std::string& key, std::uint64_t upload) = 0;
  // Returns whether it exists, and if so counts it as changed now.
  virtual StatusOr<bool> Touch(const std::string& key) = 0;

  // A file of this machine whose content becomes the blob, for a process to write to.
  // kFailedPrecondition unless the store is a folder.
  virtual StatusOr<std::string> FileFor(const std::string& key) = 0;

  // What is right inside `folder`, by key. A folder that does not exist is empty.
  virtual StatusOr<std::vector<BlobInfo>> List(const std::string& folder) = 0;
  // Likewise, the names of its folders.
  virtual StatusOr<std::vector<std::string>> ListFolders(const std::string& folder) = 0;

  // Needs no free space. It is no error if there is no such blob.
  virtual Status Remove(const std::string& key) = 0;
  // Some of what one List gave, in its order. Adds what it removed to `freed_bytes`.
  virtual Status RemoveListed(std::span<const BlobInfo> blobs, std::int64_t& freed_bytes);
  // Only if it is empty. Nothing may be about to write there.
  virtual void RemoveFolder(const std::string& folder) = 0;

  // Wakes when this machine may have added to a blob that shares this key's folder and owner.
  virtual Subscription Watch(const std::string& key, Waker waker) = 0;

  // For when another replica may have used the store. It does not block.
  virtual void DropCache() {}
};

// Nothing that grows is synced, so a power cut may take its end.
std::unique_ptr<BlobStore> MakeFolderBlobStore(std::string root);
// For a folder that other machines mount too. Every write is synced.
std::unique_ptr<BlobStore> MakeSharedFolderBlobStore(std::string root);

}  // namespace armada
