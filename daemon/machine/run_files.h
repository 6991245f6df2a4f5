#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include <absl/container/flat_hash_set.h>

#include "core/base/ids.h"
#include "daemon/blobs/blob_store.h"

namespace armada {

// What runs write on a machine that has joined, kept until the control plane has logged their end.
// The blobs are named by run alone, since that is all that the supervisor's records give after a
// restart. Thread-safe.
class RunFiles {
 public:
  // `blobs` keeps its files under `root`, and must outlive this.
  RunFiles(BlobStore& blobs, std::string root) : blobs_(blobs), root_(std::move(root)) {}

  static std::string LogKey(Id run, std::size_t container, bool standard_error);
  static std::string OutputsKey(Id run);
  // Of the record of how much of the others has been sent.
  static std::string ProgressKey(Id run);

  BlobStore& blobs() const { return blobs_; }
  std::string PathOf(const std::string& key) const { return root_ + "/" + key; }
  // Nothing if there is no such blob.
  std::optional<std::uint64_t> SizeOf(const std::string& key) const;

  // Each has its files from before the run's start.
  std::size_t CountContainers(Id run) const;
  // Whether it has no outputs, and not a byte of logs.
  bool LeftNothing(Id run) const;

  void Remove(Id run) const;
  void RemoveAllBut(const absl::flat_hash_set<Id>& runs) const;

 private:
  BlobStore& blobs_;
  const std::string root_;
};

}  // namespace armada
