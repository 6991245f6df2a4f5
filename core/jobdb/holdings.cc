// What runs hold of their nodes, and of their queues' accounts.

#include <algorithm>

#include "core/jobdb/job_db.h"

namespace armada {

void JobDb::Hold(JobNumber number, const Job& job, const Run& run) {
  const Shape& held = shape(job.shape);
  Node& node = nodes_.at(run.node);
  node.allocated += held.requests;
  ++load_versions_[run.node];
  node.tenants.push_back({number, run.leased, job.shape});

  QueueAccount& account = AccountOf(job.queue, run);
  account.allocated += held.requests;
  if (account.by_class.size() <= held.priority_class) {
    account.by_class.resize(held.priority_class + 1);
  }
  account.by_class[held.priority_class] += held.requests;

  if (!held.preemptible) return;
  if (job.gang == 0) {
    account.preemptible.emplace_hint(account.preemptible.end(),
                                     Standing{run.level, job.priority, run.leased, number},
                                     QueueAccount::Holder{run.node, job.shape});
    return;
  }
  Gang& gang = gangs_.at(job.gang);
  if (gang.holding++ == 0) gang.first_run = run;
  UpdateStanding(gang, job.queue);
}

void JobDb::Release(JobNumber number, const Job& job, const Run& run) {
  const Shape& held = shape(job.shape);
  Node& node = nodes_[run.node];
  node.allocated -= held.requests;
  ++load_versions_[run.node];
  *std::ranges::find(node.tenants, number, &Node::Tenant::job) = node.tenants.back();
  node.tenants.pop_back();

  QueueAccount& account = AccountOf(job.queue, run);
  account.allocated -= held.requests;
  account.by_class[held.priority_class] -= held.requests;

  if (!held.preemptible) return;
  if (job.gang == 0) {
    account.preemptible.erase({run.level, job.priority, run.leased, number});
    return;
  }
  Gang& gang = gangs_.at(job.gang);
  --gang.holding;
  UpdateStanding(gang, job.queue);
}

void JobDb::FollowNodesToTheirPools() {
  std::vector<JobNumber> moved;
  for (auto& [number, run] : runs_) {
    const PoolId pool = nodes_[run.node].pool;
    if (run.pool == pool) continue;
    const Job& job = jobs_.at(number);
    if (run.phase != Run::Phase::kAhead) {
      pools_[run.pool].allocated -= shape(job.shape).requests;
      pools_[pool].allocated += shape(job.shape).requests;
    }
    if (run.phase != Run::Phase::kAhead && !run.preempted) {
      Release(number, job, run);
      moved.push_back(number);
    }
    run.pool = pool;
  }
  // Only now, so that a gang's standing moves when all of its members have.
  std::ranges::sort(moved);
  for (const JobNumber number : moved) Hold(number, jobs_.at(number), runs_.at(number));
}

void JobDb::UpdateStanding(Gang& gang, QueueId queue) {
  if (!gang.standing && gang.holding == 0) return;
  auto& preemptible = AccountOf(queue, gang.first_run).preemptible;
  if (gang.standing) preemptible.erase(*gang.standing);
  gang.standing.reset();
  // If its class changed between its members' submits, some are not preemptible, and so it is not.
  if (gang.holding == 0 || !gang.preemptible) return;
  gang.standing = {gang.first_run.level, jobs_.at(gang.members.front()).priority,
                   gang.first_run.leased, gang.definition.number()};
  preemptible.emplace(*gang.standing, QueueAccount::Holder{.gang = true});
}

QueueAccount& JobDb::AccountOf(QueueId queue, const Run& run) {
  Pool& pool = pools_[run.pool];
  return (run.away ? pool.away : pool.home)[queue];
}

}  // namespace armada
