#include "daemon/server/retry_policy_forms.h"

#include <algorithm>
#include <cmath>

#include "core/base/text.h"
#include "core/spec/quantity.h"

namespace armada {
namespace {

using LogRule = logv1::RetryPolicyUpserted::Rule;

constexpr std::size_t kMaxPolicyNameBytes = 63;
constexpr std::size_t kMaxPolicyBytes = std::size_t{64} << 10U;

bool IsDnsLabel(const std::string& name) {
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-';
  };
  return !name.empty() && name.size() <= kMaxPolicyNameBytes &&
         std::ranges::all_of(name, allowed) && name.front() != '-' && name.back() != '-';
}

StatusOr<bool> IsRetry(api::RetryAction action, std::string_view field) {
  if (action == api::RETRY_ACTION_RETRY || action == api::RETRY_ACTION_FAIL) {
    return action == api::RETRY_ACTION_RETRY;
  }
  return InvalidArgument("{} must be set, to Retry or Fail", field);
}

api::RetryAction ActionOf(bool retry) {
  return retry ? api::RETRY_ACTION_RETRY : api::RETRY_ACTION_FAIL;
}

Status ReadGrowth(const api::RetryResourceBump& memory, LogRule& rule) {
  if (memory.static_().empty() == (memory.factor() == 0)) {
    return InvalidArgument("memory grows in exactly one way; give either factor or static");
  }
  if (memory.static_().empty()) {
    if (!std::isfinite(memory.factor()) || memory.factor() <= 1) {
      return InvalidArgument("the factor is {}; make it a number above 1", memory.factor());
    }
    rule.set_memory_factor(memory.factor());
    return OkStatus();
  }
  ASSIGN_OR_RETURN(const std::int64_t added, ParseAmount(kMemory, memory.static_()));
  if (added == 0) return InvalidArgument("memory would not grow; give a static amount above 0");
  rule.set_memory_added(added);
  return OkStatus();
}

Status ReadRule(const api::RetryRule& written, LogRule& rule) {
  ASSIGN_OR_RETURN(const bool retry, IsRetry(written.action(), "action"));
  if (written.on_category().empty()) {
    return InvalidArgument("onCategory must be set, to a category such as oom or user_error");
  }
  rule.set_retry(retry);
  rule.set_category(written.on_category());
  rule.set_subcategory(written.on_subcategory());
  rule.set_avoid_same_node(written.mutate().affinity().avoid_same_node());
  rule.set_memory_factor(1);
  if (!written.mutate().resources().has_memory()) return OkStatus();
  return WithContext(ReadGrowth(written.mutate().resources().memory(), rule),
                     "mutate.resources.memory");
}

Status ReadPolicy(const api::RetryPolicy& policy, logv1::RetryPolicyUpserted& stored) {
  if (policy.ByteSizeLong() > kMaxPolicyBytes) {
    return InvalidArgument("it is larger than the limit of {}; give it fewer rules",
                           HumanBytes(kMaxPolicyBytes));
  }
  for (int i = 0; i < policy.rules_size(); ++i) {
    RETURN_IF_ERROR(
        WithContext(ReadRule(policy.rules(i), *stored.add_rules()), fmt::format("rules[{}]", i)));
  }
  ASSIGN_OR_RETURN(const bool retry, IsRetry(policy.default_action(), "defaultAction"));
  stored.set_name(policy.name());
  stored.set_limit(policy.retry_limit());
  stored.set_retry_by_default(retry);
  stored.set_definition(policy.SerializeAsString());
  return OkStatus();
}

}  // namespace

StatusOr<logv1::RetryPolicyUpserted> ToLogPolicy(const api::RetryPolicy& policy) {
  if (!IsDnsLabel(policy.name())) {
    return InvalidArgument(
        "'{}' is not a name for a retry policy; write 1 to {} lower-case letters, digits and "
        "hyphens, with no hyphen at either end",
        Excerpt(policy.name()), kMaxPolicyNameBytes);
  }
  logv1::RetryPolicyUpserted stored;
  RETURN_IF_ERROR(WithContext(ReadPolicy(policy, stored), "retry policy " + policy.name()));
  return stored;
}

api::RetryPolicy ToApiPolicy(const std::string& name, const RetryPolicy& policy) {
  api::RetryPolicy written;
  written.set_name(name);
  written.set_retry_limit(policy.limit);
  written.set_default_action(ActionOf(policy.retry_by_default));
  for (const RetryPolicy::Rule& rule : policy.rules) {
    api::RetryRule& added = *written.add_rules();
    added.set_action(ActionOf(rule.retry));
    added.set_on_category(rule.category);
    added.set_on_subcategory(rule.subcategory);
    if (rule.avoid_same_node) added.mutable_mutate()->mutable_affinity()->set_avoid_same_node(true);
    if (rule.memory_added == 0 && rule.memory_factor == 1) continue;
    api::RetryResourceBump& memory = *added.mutable_mutate()->mutable_resources()->mutable_memory();
    if (rule.memory_added == 0) {
      memory.set_factor(rule.memory_factor);
    } else {
      memory.set_static_(FormatAmount(kMemory, rule.memory_added));
    }
  }
  return written;
}

}  // namespace armada
