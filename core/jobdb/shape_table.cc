#include "core/jobdb/shape_table.h"

#include <algorithm>
#include <utility>

namespace armada {
namespace {

std::size_t InternName(std::vector<std::string>& names, const std::string& name) {
  const auto id = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
  if (id == names.size()) names.push_back(name);
  return id;
}

template <typename Record>
std::uint32_t TakeId(std::deque<Record>& records, std::vector<std::uint32_t>& free) {
  if (free.empty()) {
    records.emplace_back();
    return records.size() - 1;
  }
  const std::uint32_t id = free.back();
  free.pop_back();
  return id;
}

// No message begins with a zero byte, so this is never the key of a job's shape.
std::string GangKey(const std::vector<ShapeId>& members, const std::string& label) {
  std::string key(1, '\0');
  for (const ShapeId member : members) key += std::to_string(member) + ',';
  return key + ';' + label;
}

}  // namespace

logv1::Shape SelectionOf(const logv1::Shape& shape) {
  logv1::Shape selection;
  for (const logv1::Amount& request : shape.requests()) {
    selection.add_requests()->set_resource(request.resource());
  }
  selection.set_priority_class(shape.priority_class());
  selection.set_preemptible(shape.preemptible());
  selection.set_needs(shape.needs());
  *selection.mutable_node_selector() = shape.node_selector();
  *selection.mutable_node_affinity() = shape.node_affinity();
  *selection.mutable_tolerations() = shape.tolerations();
  *selection.mutable_avoided_nodes() = shape.avoided_nodes();
  return selection;
}

ShapeId ShapeTable::Acquire(const logv1::Shape& definition) {
  const auto [entry, added] = shape_ids_.try_emplace(definition.SerializeAsString());
  if (added) {
    entry->second = TakeId(shapes_, free_shapes_);
    Shape& shape = shapes_[entry->second];
    shape.requests = Intern(definition.requests());
    shape.requests.Set(kPodsId, 1);
    shape.selection = AcquireSelection(definition);
    shape.priority_class = selections_[shape.selection].priority_class;
    shape.class_priority = definition.class_priority();
    shape.preemptible = definition.preemptible();
    constexpr std::int64_t kLongestLimit = std::int64_t{1}
                                           << 32U;  // Sums of times cannot overflow.
    shape.time_limit = std::chrono::seconds(std::min(definition.time_limit_s(), kLongestLimit));
    shape.definition = definition;

    auto& amounts = selections_[shape.selection].amounts;
    amounts.resize(shape.requests.size());
    for (ResourceId id = 0; id < amounts.size(); ++id) ++amounts[id][shape.requests[id]];
  }
  Retain(entry->second);
  return entry->second;
}

ShapeId ShapeTable::AcquireGang(std::vector<ShapeId> members, const std::string& uniformity_label) {
  std::ranges::sort(members);
  const auto [entry, added] = shape_ids_.try_emplace(GangKey(members, uniformity_label));
  if (added) {
    entry->second = TakeId(shapes_, free_shapes_);
    Shape& gang = shapes_[entry->second];
    const Shape& first = shapes_[members.front()];
    gang.priority_class = first.priority_class;
    gang.class_priority = first.class_priority;
    gang.preemptible = true;
    bool limited = true;
    for (const ShapeId id : members) {
      const Shape& member = shapes_[id];
      gang.requests += member.requests;
      gang.class_priority = std::max(gang.class_priority, member.class_priority);
      gang.preemptible = gang.preemptible && member.preemptible;
      gang.time_limit = std::max(gang.time_limit, member.time_limit);
      limited = limited && member.time_limit != Duration::zero();
    }
    if (!limited) gang.time_limit = {};
    gang.members = std::move(members);
    gang.uniformity_label = uniformity_label;
  }
  Retain(entry->second);
  return entry->second;
}

void ShapeTable::Release(ShapeId id) {
  Shape& shape = shapes_[id];
  if (--shape.uses > 0) return;
  if (!shape.members.empty()) {
    shape_ids_.erase(GangKey(shape.members, shape.uniformity_label));
  } else {
    shape_ids_.erase(shape.definition.SerializeAsString());
    Selection& selection = selections_[shape.selection];
    for (ResourceId resource = 0; resource < selection.amounts.size(); ++resource) {
      const auto count = selection.amounts[resource].find(shape.requests[resource]);
      if (--count->second == 0) selection.amounts[resource].erase(count);
    }
    if (--selection.shapes == 0) {
      selection_ids_.erase(selection.definition.SerializeAsString());
      selection = {};
      free_selections_.push_back(shape.selection);
    }
  }
  shape = {};
  free_shapes_.push_back(id);
}

Resources ShapeTable::Intern(const google::protobuf::RepeatedPtrField<logv1::Amount>& amounts) {
  Resources resources;
  for (const logv1::Amount& amount : amounts) {
    resources.Set(InternName(resource_names_, amount.resource()), amount.amount());
  }
  return resources;
}

void ShapeTable::Shrink() {
  shapes_ = {};
  shape_ids_.clear();
  free_shapes_ = std::vector<ShapeId>();
  selections_ = {};
  selection_ids_.clear();
  free_selections_ = std::vector<SelectionId>();
}

SelectionId ShapeTable::AcquireSelection(const logv1::Shape& shape) {
  logv1::Shape definition = SelectionOf(shape);
  const auto [entry, added] = selection_ids_.try_emplace(definition.SerializeAsString());
  if (added) {
    entry->second = TakeId(selections_, free_selections_);
    selections_[entry->second] = {
        .definition = std::move(definition),
        .priority_class = static_cast<ClassId>(InternName(class_names_, shape.priority_class())),
        .serial = ++last_serial_};
  }
  ++selections_[entry->second].shapes;
  return entry->second;
}

}  // namespace armada
