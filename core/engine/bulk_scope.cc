#include "core/engine/bulk_scope.h"

#include <algorithm>

namespace armada {
namespace {

bool Allows(const std::set<std::string>& names, const std::string& name) {
  return names.empty() || names.contains(name);
}

bool Allows(const BulkScope& scope, const JobDb& db, const Job& job) {
  return Allows(scope.queues, db.queues()[job.queue].name) &&
         Allows(scope.priority_classes,
                db.shapes().class_names()[db.shape(job.shape).priority_class]);
}

bool Allows(const BulkScope& scope, const JobDb& db, const Run& run) {
  const Node& node = db.nodes()[run.node];
  return (run.phase == Run::Phase::kRunning ? scope.running : scope.leased) &&
         Allows(scope.pools, db.pools()[run.pool].name) &&
         (scope.executor.empty() || scope.executor == node.executor) &&
         (scope.node.empty() || scope.node == node.definition.name());
}

bool Allows(const BulkScope& scope, const Forward& forward) {
  if (forward.state == api::QUEUED) return scope.queued;
  return forward.state == api::RUNNING ? scope.running : scope.leased;
}

}  // namespace

std::vector<JobNumber> JobsIn(const BulkScope& scope, const JobDb& db, Scheduler& scheduler) {
  std::vector<JobNumber> jobs;
  for (const auto& [number, run] : db.runs()) {
    if (run.phase == Run::Phase::kAhead) continue;
    if (Allows(scope, db, run) && Allows(scope, db, db.jobs().at(number))) jobs.push_back(number);
  }
  // A remote's executors, nodes and pools are not ours to name.
  if (scope.executor.empty() && scope.node.empty() && scope.pools.empty()) {
    for (const auto& [number, forward] : db.forwards()) {
      if (Allows(scope, forward) && Allows(scope, db, db.jobs().at(number))) jobs.push_back(number);
    }
  }

  if (scope.queued) {
    std::vector<PoolId> pools;
    for (PoolId pool = 0; pool < db.pools().size(); ++pool) {
      if (scope.pools.contains(db.pools()[pool].name)) pools.push_back(pool);
    }
    const auto in_pools = [&](ShapeId shape) {
      return scope.pools.empty() || std::ranges::any_of(pools, [&](PoolId pool) {
               return scheduler.MayUse(db, shape, pool);
             });
    };
    for (const auto& [number, job] : db.jobs()) {
      if (Allows(scope, db, job) && db.IsQueued(number) && !db.forwards().contains(number) &&
          in_pools(job.shape)) {
        jobs.push_back(number);
      }
    }
  }
  std::ranges::sort(jobs);
  return jobs;
}

}  // namespace armada
