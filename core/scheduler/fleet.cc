#include "core/scheduler/fleet.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/scheduler/matching.h"

namespace armada {
namespace {

// Bounds on what is remembered of selections and labels that are no longer in use.
constexpr std::size_t kMostReaches = 1024;
constexpr std::size_t kMostGroupings = 256;

}  // namespace

Fleet::Fleet(const JobDb& db, const Policy& policy)
    : db_(&db),
      policy_(&policy),
      nodes_version_(db.nodes_version()),
      width_(db.resource_names().size()),
      facts_(db.pools().size()) {
  for (const auto& [name, by_pool] : policy.floating) {
    if (const std::optional<ResourceId> id = FindResource(name)) floating_.push_back(*id);
  }
  for (const std::string& name : policy.packing_resources) {
    const std::optional<ResourceId> id = FindResource(name);
    if (id && !policy.floating.contains(name)) packing_.push_back(*id);
  }
  has_guests_ =
      std::ranges::any_of(policy.classes, [](const auto& c) { return !c.second.away.empty(); }) ||
      std::ranges::any_of(policy.pools, [](const auto& pool) { return !pool.away_pools.empty(); });
  AddNodes();
  AddPools();
}

void Fleet::AddNodes() {
  const std::vector<Node>& nodes = db_->nodes();
  pool_of_.resize(nodes.size());
  tags_.resize(nodes.size());
  capacity_.resize(nodes.size() * width_);
  for (NodeId id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    pool_of_[id] = node.pool;
    std::int64_t* capacity = &capacity_[id * width_];
    std::ranges::copy(node.capacity.amounts(), capacity);
    if (capacity[kPodsId] == 0 || !policy_->respect_pod_limits) capacity[kPodsId] = kPlenty;
    for (const ResourceId resource : floating_) capacity[resource] = kPlenty;
    if (!node.present) continue;
    facts_[node.pool].nodes.push_back(id);
    facts_[node.pool].total += node.capacity;
  }
  whole_ = capacity_;
}

void Fleet::AddPools() {
  const auto listed = [&](PoolId pool) {
    return std::ranges::find(policy_->pools, db_->pools()[pool].name, &PoolPolicy::name);
  };
  for (PoolId pool = 0; pool < facts_.size(); ++pool) {
    PoolFacts& facts = facts_[pool];
    if (!facts.nodes.empty()) pools_.push_back(pool);
    if (listed(pool) != policy_->pools.end()) facts.policy = *listed(pool);
    facts.policy.name = db_->pools()[pool].name;
    for (const ResourceId id : floating_) {
      const auto& by_pool = policy_->floating.at(db_->resource_names()[id]);
      const auto amount = by_pool.find(facts.policy.name);
      facts.total.Set(id, amount == by_pool.end() ? 0 : amount->second);
    }
    facts.whole = facts.total;
    WeighPool(facts);
  }
  std::ranges::sort(pools_, [&](PoolId a, PoolId b) {
    return listed(a) != listed(b) ? listed(a) < listed(b)
                                  : facts_[a].policy.name < facts_[b].policy.name;
  });
}

void Fleet::WeighPool(PoolFacts& facts) const {
  facts.fairness.clear();
  for (const std::string& name : policy_->fairness_resources) {
    const std::optional<ResourceId> id = FindResource(name);
    if (id && facts.total[*id] > 0) facts.fairness.emplace_back(*id, facts.total[*id]);
  }
}

void Fleet::SetForeign(std::span<const Resources> foreign, std::uint64_t version) {
  if (std::exchange(foreign_version_, version) == version) return;
  capacity_ = whole_;
  for (PoolFacts& facts : facts_) {
    facts.total = facts.whole;
    for (const NodeId node : facts.nodes) {
      for (ResourceId id = 0; node < foreign.size() && id < foreign[node].size(); ++id) {
        std::int64_t& capacity = capacity_[(node * width_) + id];
        if (capacity == kPlenty) continue;
        const std::int64_t held = std::min(foreign[node][id], capacity);
        capacity -= held;
        facts.total.Set(id, facts.total[id] - held);
      }
    }
    WeighPool(facts);
  }
}

bool Fleet::IsCurrent(const JobDb& db) const {
  return &db == db_ && db.nodes_version() == nodes_version_ && db.resource_names().size() == width_;
}

std::optional<ResourceId> Fleet::FindResource(const std::string& name) const {
  const auto found = std::ranges::find(db_->resource_names(), name);
  if (found == db_->resource_names().end()) return std::nullopt;
  return found - db_->resource_names().begin();
}

std::shared_ptr<const Reach> Fleet::ReachOf(const logv1::Shape& shape) {
  if (by_definition_.size() >= kMostReaches) by_definition_.clear();
  std::shared_ptr<const Reach>& reach = by_definition_[SelectionOf(shape).SerializeAsString()];
  if (reach == nullptr) reach = std::make_shared<Reach>(Survey(shape));
  return reach;
}

bool Fleet::IsHome(const Shape& shape, PoolId pool) {
  if (shape.members.empty()) return ReachOf(shape.selection).home.pools[pool];
  return std::ranges::all_of(shape.members, [&](ShapeId member) {
    return static_cast<bool>(ReachOf(db_->shape(member).selection).home.pools[pool]);
  });
}

template <typename Test>
NodeSet Fleet::Collect(const logv1::Shape& shape, const Test& test) {
  NodeSet set{.nodes = std::vector<bool>(size()),
              .pools = std::vector<bool>(facts_.size()),
              .tag = std::uint64_t{1} << (tags_version_++ % 64)};
  for (const PoolId pool : pools_) {
    const bool supplied = std::ranges::all_of(shape.requests(), [&](const logv1::Amount& request) {
      const std::optional<ResourceId> id = FindResource(request.resource());
      return policy_->floating.contains(request.resource()) ||
             (id && (*id == kPodsId || facts_[pool].whole[*id] > 0));
    });
    for (const NodeId node : facts_[pool].nodes) {
      if (!test(node, db_->nodes()[node].definition)) continue;
      set.nodes[node] = true;
      set.pools[pool] = supplied;
      tags_[node] |= set.tag;
    }
  }
  return set;
}

Reach Fleet::Survey(const logv1::Shape& shape) {
  Reach reach{
      Collect(shape, [&](NodeId, const logv1::Node& node) { return Matches(shape, node); })};
  if (!has_guests_ || !shape.preemptible()) return reach;

  const auto named = policy_->classes.find(shape.priority_class());
  std::span<const PriorityClass::Away> ways;
  if (named != policy_->classes.end()) ways = named->second.away;
  for (const PriorityClass::Away& way : ways) {
    reach.guest.push_back({way.priority, Collect(shape, [&](NodeId id, const logv1::Node& node) {
                             return !reach.home.nodes[id] &&
                                    Matches(shape, node, {way.tolerations});
                           })});
  }

  const auto lent_to = [&](const PoolPolicy& home, const logv1::Node& node) {
    return std::ranges::find(home.away_pools, node.pool()) != home.away_pools.end() &&
           (Matches(shape, node, {{}, &home.name}) ||
            std::ranges::any_of(ways, [&](const PriorityClass::Away& way) {
              return Matches(shape, node, {way.tolerations, &home.name});
            }));
  };
  reach.guest.push_back(
      {std::numeric_limits<std::int32_t>::min(),
       Collect(shape, [&](NodeId id, const logv1::Node& node) {
         return !reach.home.nodes[id] && std::ranges::any_of(pools_, [&](PoolId pool) {
           return reach.home.pools[pool] && lent_to(facts_[pool].policy, node);
         });
       })});
  return reach;
}

const NodeGroups& Fleet::GroupsOf(PoolId pool, const std::string& label) {
  if (groups_.size() >= kMostGroupings) groups_.clear();
  const auto [entry, added] = groups_.try_emplace({pool, label});
  NodeGroups& result = entry->second;
  if (!added) return result;

  std::map<std::string_view, std::vector<NodeId>> by_value;
  for (const NodeId node : facts_[pool].nodes) {
    if (const std::string* value = FindLabel(db_->nodes()[node].definition, label)) {
      by_value[*value].push_back(node);
    }
  }
  result.group_of.assign(size(), NodeGroups::kNone);
  for (auto& [value, nodes] : by_value) {
    for (const NodeId node : nodes) result.group_of[node] = result.groups.size();
    result.groups.push_back(std::move(nodes));
  }
  return result;
}

}  // namespace armada
