#include "core/engine/node_changes.h"

#include <algorithm>
#include <string_view>
#include <utility>

namespace armada {

NodeChanges CompareNodes(const JobDb& db, logv1::NodesDeclared nodes) {
  absl::flat_hash_map<std::string_view, const Node*> known;
  for (const Node& node : db.nodes()) {
    if (node.executor == nodes.executor()) known.emplace(node.definition.key(), &node);
  }

  NodeChanges changes;
  changes.loads.reserve(nodes.nodes_size());
  logv1::NodesDeclared event;
  NodeId next_id = db.nodes().size();
  for (logv1::Node& declared : *nodes.mutable_nodes()) {
    const auto entry = known.extract(declared.key());
    const Node* same = entry.empty() ? nullptr : entry.mapped();
    declared.set_id(same == nullptr ? next_id++ : same->definition.id());
    changes.loads.push_back(
        {declared.id(), {declared.foreign().begin(), declared.foreign().end()}});
    declared.clear_foreign();
    if (same == nullptr || !same->present ||
        same->definition.SerializeAsString() != declared.SerializeAsString()) {
      *event.add_nodes() = std::move(declared);
    }
  }
  for (const auto& [key, node] : known) {
    if (node->present) event.add_removed(node->definition.id());
  }
  if (event.nodes().empty() && event.removed().empty()) return changes;

  std::ranges::sort(*event.mutable_removed());
  event.set_executor(nodes.executor());
  event.set_partial(true);
  changes.event = std::move(event);
  return changes;
}

}  // namespace armada
