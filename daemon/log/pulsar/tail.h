#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <vector>

#include "daemon/log/pulsar/admin.h"
#include "daemon/log/pulsar/client.h"
#include "daemon/log/pulsar/entries.pb.h"

namespace armada::pulsar {

// A piece that counts, with what the cursor before it said.
struct PlacedPiece {
  Position end = 0;
  bool in_batch = false;
  std::shared_ptr<const Piece> piece;
};

// Follows the log's topic on a thread of its own. Thread-safe.
class Tail {
 public:
  // What has become of the entries of this replica's latest writer.
  struct Progress {
    Cursor cursor;
    std::optional<std::uint64_t> counted;  // The sequence of the last that counts.
    bool exact = true;                     // Unless some were trimmed before they were read.
  };

  Tail(Client& client, const Admin& admin, State checkpoint);

  // Returns once all that was stored before the call has been read.
  Status Sync(Duration at_most);

  State state() const;
  Cursor cursor() const;
  LogStanding standing() const;  // `led` is whether the last leader has yet to resign.
  Duration leaders_timeout() const;

  // The pieces of the batches with these records, or none unless the first is in memory.
  std::vector<PlacedPiece> Recent(Position after, Position through) const;

  void Track(std::uint64_t writer);
  // The last entry of the writer that is worth waiting for.
  void Expect(std::uint64_t writer, std::optional<std::uint64_t> sequence);
  // Waits a glance at most for this entry to count. Fails if another writer is tracked by now.
  StatusOr<Progress> AwaitCounted(std::uint64_t writer, std::uint64_t sequence);

  void AwaitChange(Duration at_most);
  void AnnounceChange();

 private:
  // The work on the syncs that were asked for by `start`.
  struct Chase {
    std::uint64_t syncs = 0;
    Clock::time_point start;
    bool asked_for_goal = false;
    std::optional<Place> goal;
  };

  void Run(const std::stop_token& stop);
  Status Follow(const std::stop_token& stop);
  StatusOr<bool> IsOver(Chase& chase, TopicReader& reader);
  // Returns whether there was a message.
  StatusOr<bool> TakeNext(TopicReader& reader, Duration at_most);
  Status Apply(const Received& message);
  void Remember(PlacedPiece piece);
  Status SkipToCheckpoint(const Status& loss);

  Client& client_;
  const Admin& admin_;

  mutable std::mutex mutex_;
  std::condition_variable_any wanted_;  // By the thread.
  std::condition_variable moved_;
  State state_;
  Status trouble_;  // Since the last sync.
  Status fatal_;
  std::uint64_t syncs_asked_ = 0;
  std::uint64_t syncs_done_ = 0;
  std::deque<PlacedPiece> recent_;
  std::size_t recent_bytes_ = 0;
  std::uint64_t tracked_ = 0;
  Progress progress_;
  std::optional<std::uint64_t> expected_;
  bool changed_ = false;

  std::jthread thread_;
};

}  // namespace armada::pulsar
