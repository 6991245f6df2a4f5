#pragma once

// How many jobs each queue has that have not ended, by what they are doing.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/jobdb/job_db.h"

namespace armada {

struct QueueLoad {
  QueueId queue = 0;
  bool visible = false;
  std::uint64_t running = 0;
  std::uint64_t queued = 0;
  std::uint64_t blocked = 0;
  std::uint64_t remote = 0;

  std::uint64_t all() const { return running + queued + blocked + remote; }
};

// By QueueId.
inline std::vector<QueueLoad> CountLoads(const JobDb& db) {
  std::vector<QueueLoad> loads(db.queues().size());
  std::uint64_t counted = 0;
  for (const auto& [job, run] : db.runs()) {
    if (run.phase != Run::Phase::kAhead) ++loads[db.jobs().at(job).queue].running;
  }
  for (QueueId id = 0; id < loads.size(); ++id) {
    loads[id].queue = id;
    for (const auto& [selection, requests] : db.queues()[id].queued) {
      loads[id].queued += requests[kPodsId];
    }
    counted += loads[id].running + loads[id].queued;
  }
  if (counted >= db.jobs().size()) return loads;

  // Nothing totals the jobs that are held back, queue by queue. This is one pass over a flat table.
  for (const auto& [number, job] : db.jobs()) {
    const bool remote = !db.shape(job.shape).RunsHere() || db.forwards().contains(number);
    ++(remote && !db.IsHeld(number) ? loads[job.queue].remote : loads[job.queue].blocked);
  }
  for (QueueLoad& load : loads) load.blocked -= std::min(load.blocked, load.running + load.queued);
  return loads;
}

}  // namespace armada
