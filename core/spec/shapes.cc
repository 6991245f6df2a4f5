#include "core/spec/shapes.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "core/spec/retries.h"

namespace armada {
namespace {

using logv1::Shape;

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

void AddTolerations(const k8s::PodSpec& pod, Shape& shape) {
  std::set<std::tuple<std::string, std::string, bool, std::string>> sorted;
  for (const k8s::Toleration& from : pod.tolerations()) {
    sorted.emplace(from.key(), from.value(), from.operator_() == "Exists", from.effect());
  }
  for (const auto& [key, value, any_value, effect] : sorted) {
    logv1::Toleration& toleration = *shape.add_tolerations();
    toleration.set_key(key);
    toleration.set_value(value);
    toleration.set_any_value(any_value);
    toleration.set_effect(effect);
  }
}

std::int64_t TimeLimitSeconds(const k8s::PodSpec& pod) {
  if (!pod.has_activedeadlineseconds()) return 0;
  const std::int64_t room = std::numeric_limits<std::int64_t>::max() - pod.activedeadlineseconds();
  return pod.activedeadlineseconds() + std::min(pod.terminationgraceperiodseconds(), room);
}

}  // namespace

Shape ShapeOf(const api::JobSubmitRequestItem& job) {
  const k8s::PodSpec& pod = PodOf(job);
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
  AddTolerations(pod, shape);
  shape.set_time_limit_s(TimeLimitSeconds(pod));
  shape.set_retries(RetriesOf(job));
  shape.set_fail_fast(FailsFast(job));
  return shape;
}

}  // namespace armada
