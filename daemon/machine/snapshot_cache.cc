#include "daemon/machine/snapshot_cache.h"

#include <chrono>
#include <utility>

#include "core/os/system.h"
#include "daemon/logging/logging.h"
#include "daemon/workspace/snapshot_copy.h"

namespace armada {
namespace {

// A checkout opens all its parts first, and that follows the look at them by milliseconds.
constexpr auto kSpared = std::chrono::minutes(1);

}  // namespace

SnapshotCache::SnapshotCache(BlobStore& blobs, Uplink& uplink, std::int64_t max_bytes)
    : blobs_(blobs),
      uplink_(uplink),
      max_bytes_(max_bytes),
      thread_([this](const std::stop_token& stop) { Work(stop); }) {}

bool SnapshotCache::Has(const std::string& shelf, const std::string& snapshot) {
  const std::scoped_lock lock(trimming_);
  Shelf found(blobs_, shelf);
  return HasWholeSnapshot(found, snapshot);
}

void SnapshotCache::Fetch(Want want) {
  const std::scoped_lock lock(mutex_);
  wants_.push_back(std::move(want));
  wanted_.notify_one();
}

void SnapshotCache::Work(const std::stop_token& stop) {
  while (true) {
    Trim();
    std::unique_lock lock(mutex_);
    wanted_.wait(lock, stop, [&] { return !wants_.empty(); });
    if (stop.stop_requested()) return;
    const Want want = std::move(wants_.front());
    wants_.pop_front();
    lock.unlock();
    const Status copied = Copy(want, stop);
    if (!stop.stop_requested()) want.done(copied);
  }
}

void SnapshotCache::Trim() {
  const std::scoped_lock lock(trimming_);
  const Status trimmed = TrimSnapshots(blobs_, max_bytes_, Now() - kSpared);
  if (!trimmed.ok()) LogWarning("cannot remove old snapshots: {}", Message(trimmed));
}

Status SnapshotCache::Copy(const Want& want, const std::stop_token& stop) {
  std::stop_source either;
  const auto cancel = [&] { either.request_stop(); };
  const std::stop_callback on_stop(stop, cancel);
  const std::stop_callback on_unwanted(want.stop, cancel);
  Shelf shelf(blobs_, want.shelf);
  return CopySnapshot(
      want.snapshot,
      [&](const std::string& part, std::uint64_t offset) {
        return uplink_.ReadPart(want.run, part, offset, either.get_token());
      },
      shelf);
}

}  // namespace armada
