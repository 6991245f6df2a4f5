#include "core/simulator/tally.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

namespace armada {
namespace {

Waits Summarise(std::vector<Duration>& waits) {
  if (waits.empty()) return {};
  std::ranges::sort(waits);
  double sum = 0;
  for (const Duration wait : waits) sum += static_cast<double>(wait.count());
  // By nearest rank, so each is a wait that some job had.
  const auto percentile = [&](std::size_t percent) {
    return waits[(((waits.size() * percent) + 99) / 100) - 1];
  };
  return {.mean = Duration(std::llround(sum / static_cast<double>(waits.size()))),
          .p50 = percentile(50),
          .p90 = percentile(90),
          .p99 = percentile(99),
          .max = waits.back()};
}

}  // namespace

RunningTotals::RunningTotals(const Scenario& scenario)
    : scenario_(scenario), waits_(scenario.workload.queues.size()) {
  const Workload& workload = scenario.workload;
  results_.seed = workload.seed;
  for (const Workload::Queue& queue : workload.queues) {
    results_.queues.push_back({.name = queue.name, .weight = queue.weight});
  }
  for (const Workload::Batch& batch : workload.batches) {
    const Workload::Template& from = workload.templates[batch.job_template];
    results_.queues[from.queue].jobs += from.jobs;
    results_.jobs += from.jobs;
  }
}

void RunningTotals::CountFinish(QueueId queue, Duration time) {
  ++results_.finished;
  ++results_.queues[queue].finished;
  results_.queues[queue].last_finish = time;
  results_.makespan = time;
}

void RunningTotals::CountPreemption(QueueId queue, Duration lost) {
  QueueResult& result = results_.queues[queue];
  ++result.preemptions;
  result.lost += std::min(lost, Duration::max() - result.lost);
}

void RunningTotals::CountUse(PoolId pool, const Resources& requests, Duration held) {
  if (used_.size() <= pool) used_.resize(pool + 1);
  std::vector<double>& used = used_[pool];
  if (used.size() < requests.size()) used.resize(requests.size());
  for (ResourceId id = 0; id < requests.size(); ++id) {
    used[id] += static_cast<double>(requests[id]) * static_cast<double>(held.count());
  }
}

Results RunningTotals::Conclude(const JobDb& db, std::optional<Duration> stopped_at) {
  Results results = results_;
  results.complete = !stopped_at;
  results.makespan = stopped_at.value_or(results.makespan);
  for (std::size_t queue = 0; queue < waits_.size(); ++queue) {
    results.queues[queue].runs = std::ssize(waits_[queue]);
    results.queues[queue].waits = Summarise(waits_[queue]);
  }

  std::vector<std::map<std::string, double>> capacities(db.pools().size());
  for (const Pool& pool : db.pools()) results.pools.push_back({.name = pool.name});
  for (const Node& node : db.nodes()) {
    ++results.pools[node.pool].nodes;
    for (const logv1::Amount& amount : node.definition.capacity()) {
      capacities[node.pool][amount.resource()] += static_cast<double>(amount.amount());
    }
  }
  used_.resize(results.pools.size());
  const std::vector<std::string>& names = db.resource_names();
  for (std::size_t id = 0; id < results.pools.size(); ++id) {
    PoolResult& pool = results.pools[id];
    for (const auto& [resource, by_pool] : scenario_.policy.floating) {
      const auto amount = by_pool.find(pool.name);
      if (amount != by_pool.end()) capacities[id][resource] = static_cast<double>(amount->second);
    }
    for (const auto& [resource, capacity] : capacities[id]) {
      const ResourceId index = std::ranges::find(names, resource) - names.begin();
      const double used = index < used_[id].size() ? used_[id][index] : 0;
      const double offered = capacity * static_cast<double>(results.makespan.count());
      pool.utilisation[resource] = offered > 0 ? used / offered : 0;
    }
  }
  std::erase_if(results.pools, [](const PoolResult& pool) { return pool.nodes == 0; });
  return results;
}

}  // namespace armada
