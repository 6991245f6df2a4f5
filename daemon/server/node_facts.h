#pragma once

// What several handlers say of nodes and executors, so that they say it alike.

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "core/base/names.h"
#include "core/engine/engine.h"
#include "daemon/executor/machine.h"

namespace armada {

inline bool IsLocal(std::string_view executor) { return executor == kLocalExecutor; }

inline bool IsInKubernetes(const Node& node) {
  return !IsLocal(node.executor) && (node.definition.lacks() & v1::ABILITY_KUBERNETES) == 0;
}

// Every job takes one of a node's pods, but their number is of interest only where it is bounded.
inline bool StatesPods(const Node& node) {
  return std::ranges::any_of(node.definition.capacity(), [](const logv1::Amount& amount) {
    return amount.resource() == "pods";
  });
}

// Whether it may be given work now.
inline bool IsReady(Engine& engine, NodeId id) {
  const Node& node = engine.db().nodes()[id];
  return node.present && !node.cordoned && engine.runs().IsConnected(node.executor) &&
         !engine.runs().health().set_aside().contains(id);
}

// Of those that have joined, which the local one has not.
struct ExecutorCounts {
  std::uint32_t all = 0;
  std::uint32_t connected = 0;
};

inline ExecutorCounts CountExecutors(Engine& engine) {
  ExecutorCounts counts;
  for (const auto& [executor, epoch] : engine.db().epochs()) {
    if (IsLocal(executor)) continue;
    ++counts.all;
    if (engine.runs().IsConnected(executor)) ++counts.connected;
  }
  return counts;
}

}  // namespace armada
