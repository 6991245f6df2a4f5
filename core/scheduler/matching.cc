#include "core/scheduler/matching.h"

#include <algorithm>
#include <bit>

#include "core/base/text.h"

namespace armada {
namespace {

using Requirement = logv1::Shape::Requirement;

bool IsMet(const Requirement& requirement, const std::string* value) {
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

bool Tolerates(const logv1::Toleration& toleration, const logv1::Taint& taint) {
  return (toleration.effect().empty() || toleration.effect() == taint.effect()) &&
         (toleration.key().empty() || toleration.key() == taint.key()) &&
         (toleration.any_value() || toleration.value() == taint.value());
}

}  // namespace

const std::string* FindLabel(const logv1::Node& node, const std::string& key) {
  if (key == kPoolLabel) return &node.pool();
  const auto label = std::ranges::find(node.labels(), key, &logv1::Label::key);
  return label == node.labels().end() ? nullptr : &label->value();
}

const char* DescribeAbility(v1::Ability ability) {
  switch (ability) {
    case v1::ABILITY_PROCESSES:
      return "run host processes";
    case v1::ABILITY_CONTAINERS:
      return "run containers";
    case v1::ABILITY_KUBERNETES:
      return "run Kubernetes pods";
    case v1::ABILITY_CHECKOUTS:
      return "check out git sources";
    case v1::ABILITY_OUTPUTS:
      return "send outputs back";
    case v1::ABILITY_OTHER_USERS:
      return "run the jobs of users on the network";
    default:
      return "run such a job";
  }
}

Mismatch FindMismatch(const logv1::Shape& shape, const logv1::Node& node,
                      const Allowance& allowance) {
  const auto value_of = [&](const std::string& key) {
    return allowance.pool != nullptr && key == kPoolLabel ? allowance.pool : FindLabel(node, key);
  };
  for (const logv1::Label& wanted : shape.node_selector()) {
    const std::string* value = value_of(wanted.key());
    if (value == nullptr || *value != wanted.value()) {
      return {.kind = Mismatch::Kind::kSelector, .label = &wanted};
    }
  }

  const auto holds = [&](const logv1::Shape::Term& term) {
    return !term.requirements().empty() &&
           std::ranges::all_of(term.requirements(), [&](const Requirement& requirement) {
             return IsMet(requirement, requirement.label().empty() ? &node.name()
                                                                   : value_of(requirement.label()));
           });
  };
  if (!shape.node_affinity().empty() && std::ranges::none_of(shape.node_affinity(), holds)) {
    return {.kind = Mismatch::Kind::kAffinity};
  }

  if (const std::uint32_t lacked = shape.needs() & node.lacks(); lacked != 0) {
    return {.kind = Mismatch::Kind::kAbility,
            .lacked = static_cast<v1::Ability>(1U << std::countr_zero(lacked))};
  }

  for (const logv1::Taint& taint : node.taints()) {
    const auto tolerates = [&](const logv1::Toleration& with) { return Tolerates(with, taint); };
    if (taint.effect() != "PreferNoSchedule" &&
        std::ranges::none_of(shape.tolerations(), tolerates) &&
        std::ranges::none_of(allowance.tolerations, tolerates)) {
      return {.kind = Mismatch::Kind::kTaint, .taint = &taint};
    }
  }

  const bool avoided =
      std::ranges::find(shape.avoided_nodes(), node.id()) != shape.avoided_nodes().end();
  return {.kind = avoided ? Mismatch::Kind::kAvoided : Mismatch::Kind::kNone};
}

}  // namespace armada
