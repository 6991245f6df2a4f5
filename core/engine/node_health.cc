#include "core/engine/node_health.h"

#include <algorithm>

namespace armada {
namespace {

// Fewer ends elsewhere say too little of whether the jobs or the node are at fault.
constexpr std::uint64_t kFewestWitnesses = 3;

}  // namespace

bool NodeHealth::OnRunEnded(const SetAsidePolicy& policy, NodeId node, bool failed,
                            std::size_t online, Time now) {
  const Tally before = fleet_;
  ++fleet_.ends;
  if (!failed) {
    streaks_.erase(node);
    return false;
  }
  ++fleet_.failures;
  if (!policy.enabled || set_aside_.contains(node)) return false;

  Streak& streak = streaks_.try_emplace(node, Streak{before}).first->second;
  ++streak.failures;
  const std::uint64_t ends = fleet_.ends - streak.fleet_before.ends - streak.failures;
  const std::uint64_t failures = fleet_.failures - streak.fleet_before.failures - streak.failures;
  if (streak.failures < policy.failures || ends < kFewestWitnesses) return false;
  if (2 * failures >= ends) {
    // Jobs fail everywhere. Count afresh, or later successes elsewhere would condemn this node.
    streaks_.erase(node);
    return false;
  }

  const auto most = static_cast<std::size_t>(policy.most_nodes * static_cast<double>(online));
  if (set_aside_.size() >= std::max<std::size_t>(most, 1) || set_aside_.size() + 1 >= online) {
    return false;
  }
  set_aside_[node] = {now + policy.period, streak.failures};
  nodes_.insert(std::ranges::lower_bound(nodes_, node), node);
  streaks_.erase(node);
  return true;
}

bool NodeHealth::PardonDue(Time now) {
  std::vector<NodeId> due;
  for (const auto& [node, sentence] : set_aside_) {
    if (sentence.until <= now) due.push_back(node);
  }
  for (const NodeId node : due) Pardon(node);
  return !due.empty();
}

bool NodeHealth::Pardon(NodeId node) {
  streaks_.erase(node);
  std::erase(nodes_, node);
  return set_aside_.erase(node) == 1;
}

std::optional<Time> NodeHealth::NextPardon() const {
  std::optional<Time> next;
  for (const auto& [node, sentence] : set_aside_) {
    next = std::min(next.value_or(sentence.until), sentence.until);
  }
  return next;
}

}  // namespace armada
