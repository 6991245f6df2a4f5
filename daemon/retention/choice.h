#pragma once

// What to remove, and when. No I/O: the time is an argument.

#include <cstdint>
#include <optional>
#include <vector>

#include "daemon/retention/inventory.h"
#include "daemon/retention/keep_limits.h"

namespace armada {

struct Choice {
  std::vector<JobNumber> jobs;  // In order, so that a job goes before its rerun.
  std::vector<JobFiles> files;  // Of those jobs.
  std::int64_t row_bytes = 0;
  std::vector<JobFiles> logs;            // Of other jobs, which stay.
  std::vector<BlobInfo> snapshot_parts;  // That no job which stays needs.
  // Jobs that are old enough to go, but whose group has a job that has not ended.
  std::uint64_t held_back = 0;
};

// The oldest, until the rest is within the limits. What is over a size is cut to `fill` of it.
Choice Choose(const Inventory& inventory, const KeepLimits& limits, Time now, double fill = 1);

// When each limit is next worth applying, if no job changes meanwhile. That is a twentieth later
// than it is passed, so that work which costs as much as the whole history is done for many jobs at
// once.
struct DueTimes {
  std::optional<Time> history;
  std::optional<Time> logs;
  std::optional<Time> spare_parts;  // Of snapshots that no job needs.
};
DueTimes FindDueTimes(const Inventory& inventory, const KeepLimits& limits);

}  // namespace armada
