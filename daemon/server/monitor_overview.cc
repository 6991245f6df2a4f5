// armadad.v1.Monitor/GetOverview. It is made from the engine's totals and the heads of its lines;
// only the jobs that are shown are read from the views.

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "core/api/proto/armadad/monitor.pb.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/server/access.h"
#include "daemon/server/monitor.h"
#include "daemon/server/node_facts.h"
#include "daemon/server/queue_loads.h"
#include "daemon/server/selection.h"
#include "daemon/server/summary.h"

namespace armada {
namespace {

constexpr std::uint32_t kMaxJobs = 1000;
// An explanation looks at every node.
constexpr std::size_t kQueuesExplained = 8;

void AddPools(Engine& engine, v1::Overview& overview) {
  const JobDb& db = engine.db();
  const ExecutorCounts executors = CountExecutors(engine);
  overview.set_executors(executors.all);
  overview.set_connected_executors(executors.connected);
  std::vector<Resources> capacities(db.pools().size());
  std::vector<std::uint32_t> nodes(db.pools().size());
  std::vector<std::uint32_t> unready(db.pools().size());
  for (NodeId id = 0; id < db.nodes().size(); ++id) {
    const Node& node = db.nodes()[id];
    if (!node.present) continue;
    if (!IsReady(engine, id)) ++unready[node.pool];
    capacities[node.pool] += node.capacity;
    ++nodes[node.pool];
  }
  for (PoolId id = 0; id < nodes.size(); ++id) {
    if (nodes[id] == 0) continue;
    v1::Overview::Pool& pool = *overview.add_pools();
    pool.set_name(Printable(db.pools()[id].name));
    pool.set_nodes(nodes[id]);
    pool.set_unready_nodes(unready[id]);
    for (ResourceId resource = 0; resource < capacities[id].size(); ++resource) {
      if (resource == kPodsId || capacities[id][resource] == 0) continue;
      v1::DaemonStatus::Resource& use = *pool.add_resources();
      use.set_name(Printable(db.resource_names()[resource]));
      use.set_capacity(capacities[id][resource]);
      use.set_used(db.pools()[id].allocated[resource]);
    }
  }
}

void AddQueues(Engine& engine, const std::vector<QueueLoad>& shown, v1::Overview& overview) {
  const JobDb& db = engine.db();
  std::vector<v1::Overview::Queue*> by_id(db.queues().size());
  std::size_t explained = 0;
  for (const QueueLoad& load : shown) {
    const Queue& queue = db.queues()[load.queue];
    v1::Overview::Queue& row = *(by_id[load.queue] = overview.add_queues());
    row.set_name(queue.name);
    row.set_priority_factor(queue.priority_factor);
    row.set_cordoned(queue.cordoned);
    row.set_running(load.running);
    row.set_queued(load.queued);
    row.set_blocked(load.blocked);
    row.set_remote(load.remote);
    if (!queue.waiting.empty() && explained++ < kQueuesExplained) {
      row.set_waiting_reason(engine.WhyWaiting(queue.waiting.heads().begin()->first.job));
    }
  }
  for (const QueueShare& share : engine.scheduler().Shares(engine.runs().view())) {
    if (by_id[share.queue] == nullptr) continue;
    v1::Overview::Share& row = *by_id[share.queue]->add_shares();
    row.set_pool(Printable(db.pools()[share.pool].name));
    row.set_held(share.actual);
    row.set_fair(std::max(share.fair, share.capped));
  }
}

std::vector<JobNumber> LongestRunning(const JobDb& db, const std::vector<QueueLoad>& loads,
                                      std::size_t most) {
  std::vector<std::pair<Time, JobNumber>> runs;
  for (const auto& [job, run] : db.runs()) {
    if (run.phase != Run::Phase::kAhead && loads[db.jobs().at(job).queue].visible) {
      runs.emplace_back(run.leased, job);
    }
  }
  // JobDb does not know when these began.
  for (const auto& [job, forward] : db.forwards()) {
    if (forward.state != api::QUEUED && loads[db.jobs().at(job).queue].visible) {
      runs.emplace_back(Time::max(), job);
    }
  }
  std::vector<JobNumber> jobs(std::min(most, runs.size()));
  std::ranges::partial_sort(runs, runs.begin() + std::ssize(jobs));
  for (std::size_t i = 0; i < jobs.size(); ++i) jobs[i] = runs[i].second;
  return jobs;
}

// One from each queue in turn, so that a long queue hides no other.
void AddNextInLine(const JobDb& db, const std::vector<QueueLoad>& shown, std::size_t most,
                   std::vector<JobNumber>& jobs) {
  std::vector<WaitingJobs::Cursor> cursors;
  for (const QueueLoad& load : shown) {
    if (load.queued > 0) cursors.emplace_back(db.queues()[load.queue].waiting);
  }
  while (!cursors.empty()) {
    std::vector<WaitingJobs::Cursor> unspent;
    for (WaitingJobs::Cursor& cursor : cursors) {
      if (jobs.size() >= most) return;
      if (!cursor.Next([](ShapeId) { return false; })) continue;
      jobs.push_back(cursor.turn().job);
      unspent.push_back(std::move(cursor));
    }
    cursors = std::move(unspent);
  }
}

void AddJobs(const JobDb& db, const std::vector<JobNumber>& jobs, v1::Overview& overview) {
  const std::vector<std::string>& names = db.resource_names();
  const ResourceId memory = std::ranges::find(names, "memory") - names.begin();
  for (const JobNumber number : jobs) {
    const Job& job = db.jobs().at(number);
    v1::Overview::Job& row = *overview.add_jobs();
    row.mutable_summary()->set_id(job.id.Ulid());
    row.set_millicpus(db.shape(job.shape).requests[kCpuId]);
    row.set_memory_bytes(db.shape(job.shape).requests[memory]);
    if (db.FindForward(number) != nullptr) row.set_node(db.TargetOf(number).remote());
    if (!db.IsQueued(number)) row.set_node(db.nodes()[db.runs().at(number).node].definition.name());
  }
}

// `visible` is absent for all queues.
void Survey(Engine& engine, const std::optional<std::set<std::string>>& visible,
            std::size_t most_jobs, v1::Overview& overview) {
  const JobDb& db = engine.db();
  std::vector<QueueLoad> loads = CountLoads(db);
  std::vector<QueueLoad> shown;
  for (QueueLoad& load : loads) {
    const Queue& queue = db.queues()[load.queue];
    load.visible = !visible || visible->contains(queue.name);
    if (load.visible && (queue.exists || load.all() > 0)) {
      shown.push_back(load);
    }
  }
  std::ranges::sort(shown, [&](const QueueLoad& a, const QueueLoad& b) {
    return std::forward_as_tuple(b.running, b.queued + b.blocked, db.queues()[a.queue].name) <
           std::forward_as_tuple(a.running, a.queued + a.blocked, db.queues()[b.queue].name);
  });
  AddQueues(engine, shown, overview);
  std::vector<JobNumber> jobs = LongestRunning(db, loads, most_jobs);
  AddNextInLine(db, shown, most_jobs, jobs);
  AddJobs(db, jobs, overview);
}

StatusOr<v1::Overview> GetOverview(const Backend& backend, const Caller& caller,
                                   const v1::GetOverviewRequest& request) {
  if (request.most_jobs() > kMaxJobs) {
    return InvalidArgument("an overview has at most {} jobs; ListJobs gives them all", kMaxJobs);
  }
  const bool sees_all = caller.Has(Permission::kWatchAllEvents);
  std::optional<std::set<std::string>> visible;
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    if (!request.queue().empty()) {
      visible.emplace().insert(request.queue());
      return RequireQueue(views, request.queue()).status();
    }
    if (sees_all) return OkStatus();
    ASSIGN_OR_RETURN(const std::vector<std::string> queues, WatchableQueues(views, caller));
    visible.emplace(queues.begin(), queues.end());
    return OkStatus();
  }));

  v1::Overview overview;
  RETURN_IF_ERROR(backend.engine.Execute([&](Engine& engine) {
    if (sees_all) AddPools(engine, overview);
    Survey(engine, visible, request.most_jobs(), overview);
  }));
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    for (v1::Overview::Job& job : *overview.mutable_jobs()) {
      // It may since have ended, and even have left the history.
      ASSIGN_OR_RETURN(const std::optional<JobRow> row, views.FindJob(job.summary().id()));
      if (row) *job.mutable_summary() = Summarize(*row);
    }
    return OkStatus();
  }));
  overview.set_time_us(ToMicros(Now()));
  return overview;
}

}  // namespace

void AddMonitorOverview(Router& router, const Backend& backend) {
  router.AddUnary<v1::GetOverviewRequest>("/armadad.v1.Monitor/GetOverview",
                                          std::bind_front(GetOverview, backend));
}

}  // namespace armada
