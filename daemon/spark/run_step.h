#pragma once

// Takes a run's tasks from state to state. All that must outlast a crash is logged before it is
// acted on, and each step begins from what the views hold.

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <stop_token>
#include <string>

#include "daemon/server/backend.h"
#include "daemon/views/spark_rows.h"

namespace armada {

// What a leader has learnt of a run, and the next may do without.
struct SparkNotes {
  using Clock = std::chrono::steady_clock;

  Clock::time_point since = Clock::now();
  // By task: when a submission that may be on its way will have arrived, if it ever does.
  std::map<std::int64_t, Clock::time_point> settled_at;
  std::map<std::int64_t, Clock::time_point> silent_since;  // By task, of its master.
  std::map<std::int64_t, std::uint32_t> pods_gone;  // By task: how many members, from the first.
};

struct SparkStepResult {
  bool over = false;
  std::optional<Duration> again;  // Besides when one of the run's jobs changes.
};

StatusOr<SparkStepResult> StepSparkRun(const Backend& backend, std::int64_t id, SparkNotes& notes,
                                       const std::stop_token& stop);

// Cancels every task and gives the run this verdict, unless all of them are ending already.
Status HaltSparkRun(const Backend& backend, const sparkv1::Plan& plan, sparkv1::Result result,
                    const std::string& requestor, const std::string& message);

// The master, and then the workers.
std::vector<JobNumber> JobsOfTask(const sparkv1::Task& task);

}  // namespace armada
