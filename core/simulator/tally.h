#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/jobdb/job_db.h"
#include "core/simulator/results.h"
#include "core/simulator/scenario.h"

namespace armada {

// Adds up what happens in a simulation.
class RunningTotals {
 public:
  // `scenario` must outlive this.
  explicit RunningTotals(const Scenario& scenario);

  std::int64_t jobs() const { return results_.jobs; }
  std::int64_t finished() const { return results_.finished; }

  void CountRound() { ++results_.rounds; }
  void CountStart(QueueId queue, Duration wait) { waits_[queue].push_back(wait); }
  void CountFinish(QueueId queue, Duration time);
  void CountPreemption(QueueId queue, Duration lost);
  void CountUse(PoolId pool, const Resources& requests, Duration held);

  // `stopped_at` is set if jobs are left.
  Results Conclude(const JobDb& db, std::optional<Duration> stopped_at);

 private:
  const Scenario& scenario_;
  Results results_;
  std::vector<std::vector<Duration>> waits_;  // By queue.
  std::vector<std::vector<double>> used_;     // Amounts times microseconds, by pool and resource.
};

}  // namespace armada
