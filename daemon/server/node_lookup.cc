#include "daemon/server/node_lookup.h"

#include <set>

#include "core/base/text.h"

namespace armada {
namespace {

Status Unknown(std::string_view noun, const std::string& name, const std::set<std::string>& known) {
  constexpr std::size_t kMostNamed = 5;
  std::vector<std::string> names(known.begin(), known.end());
  std::string hint = "there are none";
  if (const std::optional<std::string> near = Closest(name, names)) {
    hint = fmt::format("did you mean '{}'?", *near);
  } else if (!names.empty()) {
    if (names.size() > kMostNamed) {
      names.resize(kMostNamed);
      names.push_back(fmt::format("and {} more", known.size() - kMostNamed));
    }
    hint = "use one of: " + Join(names, ", ");
  }
  return NotFound("could not find {} '{}'; {}", noun, Excerpt(name), hint);
}

}  // namespace

StatusOr<std::vector<NodeId>> RequireNodes(const JobDb& db, const std::string& executor,
                                           const std::string& name) {
  std::vector<NodeId> found;
  std::set<std::string> executors;
  std::set<std::string> names;
  for (NodeId id = 0; id < db.nodes().size(); ++id) {
    const Node& node = db.nodes()[id];
    if (node.present) executors.insert(node.executor);
    if (!executor.empty() && node.executor != executor) continue;
    if (node.present) names.insert(node.definition.name());
    if (name.empty() || node.definition.name() == name) found.push_back(id);
  }
  if (!found.empty() || (name.empty() && db.epochs().contains(executor))) return found;
  if (!executor.empty() && names.empty()) return Unknown("executor", executor, executors);
  return Unknown("node", name, names);
}

}  // namespace armada
