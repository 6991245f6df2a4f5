#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "daemon/blobs/blob_store.h"
#include "daemon/federation/remote_client.h"

namespace armada {

// A git snapshot that this daemon holds.
struct SnapshotName {
  std::string shelf;
  std::string part;

  auto operator<=>(const SnapshotName&) const = default;
};

// Gives an armadad the parts of snapshots that it lacks, a little at a time, so that a large one
// holds up no cancel and no event. Not thread-safe.
class SnapshotSender {
 public:
  SnapshotSender(RemoteClient& client, BlobStore& blobs) : client_(client), blobs_(blobs) {}

  // Returns whether the remote now has all of it. `queue` is one that we may submit to there.
  // kNotFound if it is no longer here.
  StatusOr<bool> Advance(const SnapshotName& snapshot, const std::string& queue,
                         const std::stop_token& stop);

 private:
  using Clock = std::chrono::steady_clock;

  Status Begin(const SnapshotName& snapshot);
  Status SendPiece(const std::string& queue, const std::stop_token& stop);

  RemoteClient& client_;
  BlobStore& blobs_;
  std::map<SnapshotName, Clock::time_point> confirmed_;

  // Of the one under way:
  SnapshotName current_;
  std::vector<std::string> parts_;  // The next is the last.
  std::uint64_t upload_ = 0;
  std::uint64_t offset_ = 0;
};

}  // namespace armada
