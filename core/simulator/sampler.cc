#include "core/simulator/sampler.h"

#include <algorithm>
#include <set>
#include <utility>

namespace armada {

std::vector<std::string> SampledResources(const Scenario& scenario) {
  std::set<std::string> names;
  for (const logv1::Node& node : scenario.clusters.nodes) {
    for (const logv1::Amount& amount : node.capacity()) names.insert(amount.resource());
  }
  for (const auto& [name, by_pool] : scenario.policy.floating) names.insert(name);
  return {names.begin(), names.end()};
}

Sampler::Sampler(const Scenario& scenario, std::function<void(const Sample&)> observer)
    : resources_(SampledResources(scenario)), observer_(std::move(observer)) {}

void Sampler::Take(Duration time, Engine& engine, std::span<const JobCounts> counts) {
  const JobDb& db = engine.db();
  Sample::Figures figures{.allocated = std::vector<std::int64_t>(resources_.size())};
  last_.resize(db.pools().size() * counts.size(), figures);

  std::vector<QueueShare> shares(last_.size());
  for (const QueueShare& share : engine.scheduler().Shares(engine.runs().view())) {
    shares[(share.pool * counts.size()) + share.queue] = share;
  }
  // A name that the engine has not met gets an id past the end, where all amounts are zero.
  std::vector<ResourceId> ids;
  ids.reserve(resources_.size());
  for (const std::string& name : resources_) {
    ids.push_back(std::ranges::find(db.resource_names(), name) - db.resource_names().begin());
  }

  for (std::size_t cell = 0; cell < last_.size(); ++cell) {
    const std::size_t pool_id = cell / counts.size();
    const std::size_t queue = cell % counts.size();
    const Pool& pool = db.pools()[pool_id];
    figures.queued = counts[queue].queued;
    figures.running = counts[queue].running[pool_id];
    figures.fair_share = shares[cell].fair;
    figures.capped_share = shares[cell].capped;
    figures.demand = shares[cell].demand;
    figures.actual_share = shares[cell].actual;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      figures.allocated[i] =
          pool.home[queue].allocated[ids[i]] + pool.away[queue].allocated[ids[i]];
    }
    if (figures == last_[cell]) continue;
    last_[cell] = figures;
    observer_({time, pool.name, db.queues()[queue].name, figures});
  }
}

}  // namespace armada
