#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/scheduler/scheduler.h"

namespace armada {

// The jobs of a call on a whole queue, executor or node. What is empty lets every job through.
struct BulkScope {
  bool queued = false;  // Which states count. A job that has only a lease ahead is queued.
  bool leased = true;
  bool running = true;
  std::set<std::string> queues;
  std::set<std::string> priority_classes;
  std::set<std::string> pools;  // A queued job is in each pool that it may use.
  std::string executor;         // These two are of a job's run, and ignored for a queued job.
  std::string node;
};

// In order.
std::vector<JobNumber> JobsIn(const BulkScope& scope, const JobDb& db, Scheduler& scheduler);

}  // namespace armada
