#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <queue>
#include <tuple>
#include <vector>

#include "core/base/time.h"

namespace armada {

// What is yet to happen in a simulation, in order, and which scheduling cycle first sees it.
//
// The order is that of Armada's simulator. Of two things at one time, the one that was planned
// first comes first, and each cycle is planned as the one before it begins. So a job of exactly one
// period ends just after the next cycle, and a job of two just before the second.
class Agenda {
 public:
  enum class Kind : std::uint8_t { kSubmit, kResubmit, kFinish };

  struct Entry {
    Duration time{};
    std::uint64_t sequence = 0;
    std::int64_t cycle = 0;
    Kind kind = Kind::kSubmit;
    std::uint64_t subject = 0;

    bool operator>(const Entry& other) const {
      return std::tie(time, sequence) > std::tie(other.time, other.sequence);
    }
  };

  explicit Agenda(Duration period) : period_(period) {}

  // The first cycle at or after `time`. Cycle 0 is at the start.
  std::int64_t CycleAt(Duration time) const { return (time + period_ - Duration(1)) / period_; }

  // The first cycle that has not begun.
  void SetNextCycle(std::int64_t cycle) { next_cycle_ = cycle; }

  // Returns the entry's sequence number.
  std::uint64_t Add(Duration time, Kind kind, std::uint64_t subject) {
    const std::int64_t cycle =
        time == next_cycle_ * period_ ? next_cycle_ + 1 : std::max(CycleAt(time), next_cycle_);
    entries_.push({time, ++sequence_, cycle, kind, subject});
    return sequence_;
  }

  bool empty() const { return entries_.empty(); }
  const Entry& front() const { return entries_.top(); }
  void Pop() { entries_.pop(); }

 private:
  Duration period_;
  std::int64_t next_cycle_ = -1;
  std::uint64_t sequence_ = 0;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> entries_;
};

}  // namespace armada
