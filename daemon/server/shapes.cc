#include "daemon/server/shapes.h"

#include <map>
#include <string>

namespace armada {
namespace {

using ::armadad::log::v1::Shape;

Shape::Requirement::Operator OperatorOf(std::string_view name) {
  if (name == "NotIn") return Shape::Requirement::NOT_IN;
  if (name == "Exists") return Shape::Requirement::EXISTS;
  if (name == "DoesNotExist") return Shape::Requirement::DOES_NOT_EXIST;
  if (name == "Gt") return Shape::Requirement::GREATER_THAN;
  if (name == "Lt") return Shape::Requirement::LESS_THAN;
  return Shape::Requirement::IN;
}

void AddRequirement(const k8s::NodeSelectorRequirement& from, const std::string& label,
                    Shape::Term& term) {
  Shape::Requirement& requirement = *term.add_requirements();
  requirement.set_label(label);
  requirement.set_op(OperatorOf(from.operator_()));
  *requirement.mutable_values() = from.values();
}

}  // namespace

Shape ShapeOf(const k8s::PodSpec& pod) {
  Shape shape;
  shape.set_priority_class(pod.priorityclassname());
  for (const auto& [resource, amount] : PodRequests(pod)) {
    auto& request = *shape.add_requests();
    request.set_resource(resource);
    request.set_amount(amount);
  }
  for (const auto& [key, value] :
       std::map<std::string, std::string>(pod.nodeselector().begin(), pod.nodeselector().end())) {
    auto& label = *shape.add_node_selector();
    label.set_key(key);
    label.set_value(value);
  }
  const k8s::NodeSelector& required =
      pod.affinity().nodeaffinity().requiredduringschedulingignoredduringexecution();
  for (const k8s::NodeSelectorTerm& from : required.nodeselectorterms()) {
    Shape::Term& term = *shape.add_node_affinity();
    for (const auto& match : from.matchexpressions()) AddRequirement(match, match.key(), term);
    // The only field that Kubernetes can match is the node's name.
    for (const auto& match : from.matchfields()) AddRequirement(match, "", term);
  }
  return shape;
}

}  // namespace armada
