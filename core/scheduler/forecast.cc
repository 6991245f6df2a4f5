#include "core/scheduler/forecast.h"

#include <algorithm>
#include <compare>
#include <utility>
#include <vector>

namespace armada {
namespace {

// Less is better.
struct Prospect {
  Time start = Time::min();  // Time::max() if not known.
  double lacking = 0;        // Of the request, in its scarcest resource.

  auto operator<=>(const Prospect&) const = default;
};

class Forecaster {
 public:
  Forecaster(const Fleet& fleet, const Room& room, Time now, std::optional<Time> lasting)
      : fleet_(fleet), room_(room), now_(now), lasting_(lasting) {}

  // Gives each member in turn its best node.
  std::optional<Prospect> Assign(const Party& party, std::span<const NodeId> nodes,
                                 std::map<NodeId, Resources>& taken) {
    Prospect whole;
    std::vector<std::optional<Prospect>> prospects(nodes.size());
    const Party::Member* last = nullptr;
    for (const Party::Member& member : party.members) {
      // For a member like the last, only the node that the last one took has changed.
      if (last == nullptr || last->requests != member.requests) {
        for (std::size_t i = 0; i < nodes.size(); ++i) prospects[i] = On(nodes[i], member, taken);
      }
      last = &member;
      const auto best = std::ranges::min_element(
          prospects, [](const auto& a, const auto& b) { return a && (!b || *a < *b); });
      if (best == prospects.end() || !*best) return std::nullopt;
      whole = {std::max(whole.start, (*best)->start), whole.lacking + (*best)->lacking};
      const NodeId node = nodes[best - prospects.begin()];
      taken[node] += *member.requests;
      *best = On(node, member, taken);
    }
    return whole;
  }

  std::optional<Prospect> For(NodeId node, const Resources& needs) {
    if (!Covers(fleet_.capacity(node), needs.amounts())) return std::nullopt;

    free_.assign(room_.free(node), room_.free(node) + fleet_.width());
    Prospect prospect{.start = now_};
    for (ResourceId id = 0; id < needs.size(); ++id) {
      if (needs[id] <= std::max<std::int64_t>(free_[id], 0)) continue;
      prospect.lacking = std::max(prospect.lacking, static_cast<double>(needs[id] - free_[id]) /
                                                        static_cast<double>(needs[id]));
    }
    if (prospect.lacking == 0) return prospect;

    ends_.clear();
    for (const Node::Tenant& tenant : fleet_.db().nodes()[node].tenants) {
      const Shape& shape = fleet_.db().shape(tenant.shape);
      if (shape.time_limit != Duration::zero()) {
        ends_.emplace_back(std::max(now_, tenant.leased + shape.time_limit), &shape.requests);
      } else if (!lasting_ || tenant.leased > *lasting_) {
        ends_.emplace_back(Time::max(), &shape.requests);
      }
    }
    std::ranges::sort(ends_, {}, &End::first);
    for (const auto& [end, requests] : ends_) {
      for (ResourceId id = 0; id < requests->size(); ++id) free_[id] += (*requests)[id];
      if (Covers(free_.data(), needs.amounts())) return Prospect{end, prospect.lacking};
    }
    return std::nullopt;
  }

 private:
  std::optional<Prospect> On(NodeId node, const Party::Member& member,
                             const std::map<NodeId, Resources>& taken) {
    if (!room_.usable(node) || !member.reach->home.nodes[node]) return std::nullopt;
    Resources needs = *member.requests;
    if (const auto earlier = taken.find(node); earlier != taken.end()) needs += earlier->second;
    return For(node, needs);
  }

  using End = std::pair<Time, const Resources*>;

  const Fleet& fleet_;
  const Room& room_;
  Time now_;
  std::optional<Time> lasting_;
  std::vector<std::int64_t> free_;
  std::vector<End> ends_;
};

}  // namespace

std::optional<std::map<NodeId, Resources>> FindSoonestNodes(Fleet& fleet, const Room& room,
                                                            PoolId pool, Party party, Time now,
                                                            std::optional<Time> lasting) {
  party.SortFor(fleet, pool);
  Forecaster forecaster(fleet, room, now, lasting);
  std::optional<Prospect> best;
  std::optional<std::map<NodeId, Resources>> soonest;
  const auto consider = [&](std::span<const NodeId> nodes) {
    std::map<NodeId, Resources> taken;
    const std::optional<Prospect> prospect = forecaster.Assign(party, nodes, taken);
    if (!prospect || (best && *best <= *prospect)) return;
    best = prospect;
    soonest = std::move(taken);
  };
  if (party.uniformity_label.empty()) {
    consider(fleet.nodes_of(pool));
  } else {
    for (const auto& group : fleet.GroupsOf(pool, party.uniformity_label).groups) consider(group);
  }
  return soonest;
}

std::optional<Time> ForecastRoom(const Fleet& fleet, const Room& room,
                                 const std::map<NodeId, Resources>& nodes, Time now) {
  Forecaster forecaster(fleet, room, now, std::nullopt);
  Time start = now;
  for (const auto& [node, needs] : nodes) {
    const std::optional<Prospect> prospect = forecaster.For(node, needs);
    if (!prospect || prospect->start == Time::max()) return std::nullopt;
    start = std::max(start, prospect->start);
  }
  return start;
}

}  // namespace armada
