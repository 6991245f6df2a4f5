#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/jobdb/records.h"
#include "core/scheduler/policy.h"

namespace armada {

// Sets aside, for a while, a node on which run after run fails while those elsewhere succeed. Jobs
// that fail wherever they run set no node aside. None of this is logged: a restart pardons all.
class NodeHealth {
 public:
  struct Sentence {
    Time until;
    std::uint32_t failures = 0;
  };

  // Each returns whether set_aside() has changed. `online` counts nodes, also those set aside.
  bool OnRunEnded(const SetAsidePolicy& policy, NodeId node, bool failed, std::size_t online,
                  Time now);
  bool PardonDue(Time now);
  bool Pardon(NodeId node);

  const std::map<NodeId, Sentence>& set_aside() const { return set_aside_; }
  std::span<const NodeId> nodes() const { return nodes_; }  // The same, in order.
  std::optional<Time> NextPardon() const;

 private:
  struct Tally {
    std::uint64_t ends = 0;
    std::uint64_t failures = 0;
  };
  struct Streak {
    Tally fleet_before;
    std::uint32_t failures = 0;
  };

  Tally fleet_;
  absl::flat_hash_map<NodeId, Streak> streaks_;
  std::map<NodeId, Sentence> set_aside_;
  std::vector<NodeId> nodes_;
};

}  // namespace armada
