#include "daemon/metrics/census.h"

#include <algorithm>

#include "daemon/server/node_facts.h"
#include "daemon/server/queue_loads.h"

namespace armada {
namespace {

std::string_view StateOfNode(Engine& engine, NodeId id) {
  const Node& node = engine.db().nodes()[id];
  if (!engine.runs().IsConnected(node.executor)) return "away";
  if (node.cordoned) return "cordoned";
  return IsReady(engine, id) ? "ready" : "set_aside";
}

double InBaseUnits(const std::string& resource, std::int64_t amount) {
  return static_cast<double>(amount) / (resource == "cpu" ? 1000 : 1);
}

}  // namespace

Census::Census(const JobDb& db) : resource_names_(db.resource_names()), pools_(db.pools().size()) {
  for (PoolId id = 0; id < pools_.size(); ++id) {
    pools_[id].name = db.pools()[id].name;
    pools_[id].allocated = db.pools()[id].allocated;
  }
  for (const Node& node : db.nodes()) {
    if (!node.present) continue;
    pools_[node.pool].capacity += node.capacity;
  }
  for (const QueueLoad& load : CountLoads(db)) {
    if (load.all() == 0) continue;
    const std::string& name = db.queues()[load.queue].name;
    jobs_.push_back({name, load.queued, load.blocked, load.running, load.remote});
    for (PoolId id = 0; id < pools_.size() && load.running > 0; ++id) {
      Resources held = db.pools()[id].home[load.queue].allocated;
      held += db.pools()[id].away[load.queue].allocated;
      if (held[kPodsId] > 0) holdings_.push_back({name, id, std::move(held)});
    }
  }
}

Census::Census(Engine& engine) : Census(engine.db()) {
  const JobDb& db = engine.db();
  of_leader_ = true;
  for (const QueueShare& share : engine.scheduler().Shares(engine.runs().view())) {
    shares_.emplace_back(db.queues()[share.queue].name, share);
  }
  for (const auto& [resource, by_pool] : engine.policy().floating) {
    for (const auto& [pool, amount] : by_pool) floating_.push_back({pool, resource, amount});
  }
  for (NodeId id = 0; id < db.nodes().size(); ++id) {
    if (db.nodes()[id].present) ++pools_[db.nodes()[id].pool].nodes[StateOfNode(engine, id)];
  }
  const ExecutorCounts executors = CountExecutors(engine);
  executors_ = executors.all;
  connected_executors_ = executors.connected;
}

void Census::AddTo(Exposition& page, NameLabels& labels) const {
  AddJobs(page, labels);
  AddResources(page, labels);
  if (!of_leader_) return;
  AddShares(page, labels);
  AddFleet(page, labels);
}

void Census::AddJobs(Exposition& page, NameLabels& labels) const {
  MetricFamily& family = page.Gauge("armada_jobs", "Jobs that have not ended.");
  const auto add = [&](std::string_view queue, const Jobs& jobs) {
    family.Add({{"queue", queue}, {"state", "queued"}}, static_cast<double>(jobs.queued));
    family.Add({{"queue", queue}, {"state", "blocked"}}, static_cast<double>(jobs.blocked));
    family.Add({{"queue", queue}, {"state", "running"}}, static_cast<double>(jobs.running));
    family.Add({{"queue", queue}, {"state", "forwarded"}}, static_cast<double>(jobs.forwarded));
  };
  for (const Jobs& jobs : jobs_) add(labels.queues.Of(jobs.queue), jobs);
  for (const std::string_view queue : labels.queues.InUse()) add(queue, {});
}

void Census::AddResources(Exposition& page, NameLabels& labels) const {
  MetricFamily& capacity =
      page.Gauge("armada_pool_capacity", "What a pool has, in cpus, bytes or ones.");
  MetricFamily& allocated =
      page.Gauge("armada_pool_allocated", "What runs hold of a pool, in cpus, bytes or ones.");
  MetricFamily& held = page.Gauge("armada_queue_allocated",
                                  "What a queue's runs hold of a pool, in cpus, bytes or ones.");
  const auto add_pool = [&](const std::string& pool, const std::string& resource, std::int64_t has,
                            std::int64_t used) {
    const MetricFamily::Labels both = {{"pool", labels.pools.Of(pool)},
                                       {"resource", labels.resources.Of(resource)}};
    capacity.Add(both, InBaseUnits(resource, has));
    allocated.Add(both, InBaseUnits(resource, used));
  };
  // A resource that is only requested takes no label, so users cannot use them up.
  for (const PoolUse& pool : pools_) {
    for (ResourceId id = 0; id < std::max(pool.capacity.size(), pool.allocated.size()); ++id) {
      if (id == kPodsId || (pool.capacity[id] == 0 && pool.allocated[id] == 0)) continue;
      add_pool(pool.name, resource_names_[id], pool.capacity[id], pool.allocated[id]);
    }
  }
  for (const Floating& each : floating_) add_pool(each.pool, each.resource, each.amount, 0);
  for (const Holding& holding : holdings_) {
    for (ResourceId id = 0; id < holding.amounts.size(); ++id) {
      if (id == kPodsId || holding.amounts[id] == 0) continue;
      held.Add({{"queue", labels.queues.Of(holding.queue)},
                {"pool", labels.pools.Of(pools_[holding.pool].name)},
                {"resource", labels.resources.Of(resource_names_[id])}},
               InBaseUnits(resource_names_[id], holding.amounts[id]));
    }
  }
}

void Census::AddShares(Exposition& page, NameLabels& labels) const {
  MetricFamily& actual =
      page.Gauge("armada_queue_actual_share_ratio", "The part of a pool that a queue holds.");
  MetricFamily& fair =
      page.Gauge("armada_queue_fair_share_ratio", "The part of a pool that a queue is due.");
  MetricFamily& demand = page.Gauge("armada_queue_demand_share_ratio",
                                    "What a queue holds and has queued, as a part of a pool.");
  for (const auto& [queue, share] : shares_) {
    const MetricFamily::Labels both = {{"queue", labels.queues.Of(queue)},
                                       {"pool", labels.pools.Of(pools_[share.pool].name)}};
    actual.Add(both, share.actual);
    fair.Add(both, std::max(share.fair, share.capped));
    demand.Add(both, share.demand);
  }
}

void Census::AddFleet(Exposition& page, NameLabels& labels) const {
  MetricFamily& executors = page.Gauge("armada_executors", "Executors that have joined.");
  executors.Add({{"state", "connected"}}, connected_executors_);
  executors.Add({{"state", "away"}}, executors_ - connected_executors_);
  MetricFamily& nodes = page.Gauge("armada_nodes", "Nodes that executors declare.");
  for (const PoolUse& pool : pools_) {
    if (pool.nodes.empty()) continue;
    for (const std::string_view state : {"ready", "cordoned", "set_aside", "away"}) {
      nodes.Add({{"pool", labels.pools.Of(pool.name)}, {"state", state}},
                pool.nodes.contains(state) ? pool.nodes.at(state) : 0);
    }
  }
}

}  // namespace armada
