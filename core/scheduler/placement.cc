#include "core/scheduler/placement.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/base/text.h"

namespace armada {
namespace {

using Requirement = logv1::Shape::Requirement;

bool Holds(const Requirement& requirement, const logv1::Node& node) {
  const std::string* value =
      requirement.label().empty() ? &node.name() : FindLabel(node, requirement.label());
  const auto listed = [&] {
    return value != nullptr &&
           std::ranges::find(requirement.values(), *value) != requirement.values().end();
  };
  switch (requirement.op()) {
    case Requirement::IN:
      return listed();
    case Requirement::NOT_IN:
      return !listed();
    case Requirement::EXISTS:
      return value != nullptr;
    case Requirement::DOES_NOT_EXIST:
      return value == nullptr;
    default:
      break;
  }
  if (value == nullptr || requirement.values_size() != 1) return false;
  const std::optional<std::int64_t> have = ParseInt(*value);
  const std::optional<std::int64_t> bound = ParseInt(requirement.values(0));
  if (!have || !bound) return false;
  return requirement.op() == Requirement::GREATER_THAN ? *have > *bound : *have < *bound;
}

bool Holds(const logv1::Shape::Term& term, const logv1::Node& node) {
  return !term.requirements().empty() &&
         std::ranges::all_of(term.requirements(), [&](const auto& r) { return Holds(r, node); });
}

}  // namespace

const std::string* FindLabel(const logv1::Node& node, const std::string& key) {
  const auto label = std::ranges::find(node.labels(), key, &logv1::Label::key);
  return label == node.labels().end() ? nullptr : &label->value();
}

bool Matches(const logv1::Shape& shape, const logv1::Node& node) {
  for (const logv1::Label& wanted : shape.node_selector()) {
    const std::string* value = FindLabel(node, wanted.key());
    if (value == nullptr || *value != wanted.value()) return false;
  }
  return shape.node_affinity().empty() ||
         std::ranges::any_of(shape.node_affinity(), [&](const auto& t) { return Holds(t, node); });
}

Resources TotalCapacity(const JobDb& db) {
  Resources total;
  for (const Node& node : db.nodes()) {
    if (node.present) total += node.capacity;
  }
  return total;
}

Room::Room(const JobDb& db) : db_(&db), usable_(db.nodes().size()), free_(db.nodes().size()) {}

Room Room::Current(const View& view, bool with_lent) {
  Room room(view.db);
  for (NodeId id = 0; id < view.db.nodes().size(); ++id) {
    const Node& node = view.db.nodes()[id];
    if (!node.present || !view.conditions[id].online) continue;
    room.usable_[id] = true;
    room.usable_nodes_.push_back(id);
    room.free_[id] = node.capacity;
    room.free_[id] -= node.allocated;
    if (with_lent) room.free_[id] += view.conditions[id].lent;
  }
  return room;
}

Room Room::Emptied(const JobDb& db) {
  Room room(db);
  for (NodeId id = 0; id < db.nodes().size(); ++id) {
    if (!db.nodes()[id].present) continue;
    room.usable_[id] = true;
    room.usable_nodes_.push_back(id);
    room.free_[id] = db.nodes()[id].capacity;
  }
  return room;
}

bool Room::HasCpu(std::int64_t cpu) const {
  return std::ranges::any_of(usable_nodes_,
                             [&](NodeId id) { return cpu == 0 || free_[id][kCpuId] >= cpu; });
}

std::optional<NodeId> Room::Take(const Shape& shape) { return TakeAmong(shape, usable_nodes_); }

std::optional<std::vector<NodeId>> Room::TakeAll(std::span<const Shape* const> shapes,
                                                 const std::string& uniformity_label) {
  if (uniformity_label.empty()) return TakeAllAmong(shapes, usable_nodes_);
  std::map<std::string_view, std::vector<NodeId>> groups;
  for (const NodeId id : usable_nodes_) {
    if (const std::string* value = FindLabel(db_->nodes()[id].definition, uniformity_label)) {
      groups[*value].push_back(id);
    }
  }
  for (const auto& [value, nodes] : groups) {
    if (auto taken = TakeAllAmong(shapes, nodes)) return taken;
  }
  return std::nullopt;
}

std::optional<NodeId> Room::TakeAmong(const Shape& shape, std::span<const NodeId> nodes) {
  for (const NodeId id : nodes) {
    if (free_[id].Covers(shape.requests) &&
        Matches(shape.definition, db_->nodes()[id].definition)) {
      free_[id] -= shape.requests;
      return id;
    }
  }
  return std::nullopt;
}

std::optional<std::vector<NodeId>> Room::TakeAllAmong(std::span<const Shape* const> shapes,
                                                      std::span<const NodeId> nodes) {
  // Largest first: small jobs fit in the gaps that large ones leave, but not the reverse.
  const Resources total = TotalCapacity(*db_);
  std::vector<std::size_t> order(shapes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::less(), [&](std::size_t i) {
    return std::pair(-shapes[i]->requests.DominantShare(total), i);
  });

  std::vector<NodeId> taken(shapes.size());
  for (std::size_t done = 0; done < order.size(); ++done) {
    const std::optional<NodeId> node = TakeAmong(*shapes[order[done]], nodes);
    if (!node) {
      while (done-- > 0) free_[taken[order[done]]] += shapes[order[done]]->requests;
      return std::nullopt;
    }
    taken[order[done]] = *node;
  }
  return taken;
}

}  // namespace armada
