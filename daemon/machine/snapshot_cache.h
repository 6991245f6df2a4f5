#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

#include "daemon/blobs/blob_store.h"
#include "daemon/link/runtime.h"

namespace armada {

// This machine's copies of the snapshots that its runs start from. They are made one at a time, so
// the runs of an array share one. Thread-safe.
class SnapshotCache {
 public:
  struct Want {
    Id run;
    std::string shelf;     // As ShelfName gives it.
    std::string snapshot;  // As SnapshotPartOf does.
    std::stop_token stop;  // The run is no longer wanted, and `done` need not be called.
    std::function<void(const Status&)> done;  // Called on the cache's thread.
  };

  // Beyond `max_bytes`, what was used longest ago goes. `blobs` and `uplink` must outlive this.
  SnapshotCache(BlobStore& blobs, Uplink& uplink, std::int64_t max_bytes);

  // If so, it stays for long enough to be checked out.
  bool Has(const std::string& shelf, const std::string& snapshot);
  void Fetch(Want want);

 private:
  void Work(const std::stop_token& stop);
  void Trim();
  Status Copy(const Want& want, const std::stop_token& stop);

  BlobStore& blobs_;
  Uplink& uplink_;
  const std::int64_t max_bytes_;

  std::mutex trimming_;
  std::mutex mutex_;
  std::condition_variable_any wanted_;
  std::deque<Want> wants_;

  std::jthread thread_;
};

}  // namespace armada
