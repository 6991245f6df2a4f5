#include "core/engine/retries.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/text.h"

namespace armada {
namespace {

// More than any node has, so that the job is refused, and far from overflow.
constexpr double kMostMemory = 0x1p60;

bool Applies(const CategoryRule& rule, v1::Cause cause, std::int32_t exit_code,
             const std::string& message) {
  if (!rule.exit_codes.empty()) {
    if (exit_code == 0) return false;
    const bool listed = std::ranges::find(rule.exit_codes, exit_code) != rule.exit_codes.end();
    if (listed == rule.other_exit_codes) return false;
  }
  return (rule.causes.empty() || std::ranges::find(rule.causes, cause) != rule.causes.end()) &&
         (!rule.message || rule.message(message));
}

bool Applies(const CategoryRule& rule, const v1::Outcome& outcome) {
  if (rule.container.empty() &&
      Applies(rule, outcome.cause(), outcome.exit_code(), outcome.message())) {
    return true;
  }
  return std::ranges::any_of(outcome.containers(), [&](const v1::ContainerOutcome& container) {
    // One that was stopped because another failed says nothing of the cause.
    return container.cause() != v1::CAUSE_STOPPED &&
           (rule.container.empty() || rule.container == container.name()) &&
           Applies(rule, container.cause(), container.exit_code(), container.message());
  });
}

std::pair<std::string, std::string> CategoryOf(const RetrySettings& settings,
                                               const v1::Outcome& outcome) {
  if (outcome.cause() == v1::CAUSE_PREEMPTED) return {"preempted", ""};
  for (const CategoryRule& rule : settings.categories) {
    if (Applies(rule, outcome)) return {rule.category, rule.subcategory};
  }
  if (!outcome.category().empty()) return {outcome.category(), outcome.subcategory()};
  switch (outcome.cause()) {
    case v1::CAUSE_RETURNED:
      return {"internal", "max-runs-exceeded"};
    case v1::CAUSE_EVICTED:
      return {"evicted", ""};
    case v1::CAUSE_OUT_OF_MEMORY:
      return {"oom", ""};
    case v1::CAUSE_DEADLINE_EXCEEDED:
      return {"internal", "active-deadline"};
    case v1::CAUSE_FAILED_TO_START:
      return {"internal", "job-creation-failed"};
    case v1::CAUSE_LOST:
      return {"internal", "lease-expired"};
    default:
      return {settings.default_category, settings.default_subcategory};
  }
}

RetryPolicy FromLog(const logv1::RetryPolicyUpserted& stored) {
  RetryPolicy policy{.limit = stored.limit(), .retry_by_default = stored.retry_by_default()};
  policy.rules.reserve(stored.rules_size());
  for (const logv1::RetryPolicyUpserted::Rule& rule : stored.rules()) {
    policy.rules.push_back({.retry = rule.retry(),
                            .category = rule.category(),
                            .subcategory = rule.subcategory(),
                            .avoid_same_node = rule.avoid_same_node(),
                            .memory_factor = rule.memory_factor(),
                            .memory_added = rule.memory_added()});
  }
  return policy;
}

const RetryPolicy::Rule* RuleFor(const RetryPolicy& policy, const v1::Outcome& outcome) {
  const auto rule = std::ranges::find_if(policy.rules, [&](const RetryPolicy::Rule& candidate) {
    return candidate.category == outcome.category() &&
           (candidate.subcategory.empty() || candidate.subcategory == outcome.subcategory());
  });
  return rule == policy.rules.end() ? nullptr : &*rule;
}

void Avoid(NodeId node, Retry& retry) {
  auto& avoided = *retry.shape.mutable_avoided_nodes();
  avoided.Add(node);
  std::sort(avoided.begin(), avoided.end());
  retry.changed = true;
}

void Mutate(const RetryPolicy::Rule& rule, NodeId node, Retry& retry) {
  if (rule.avoid_same_node && node != kNoNode) Avoid(node, retry);
  for (logv1::Amount& request : *retry.shape.mutable_requests()) {
    if (request.resource() != "memory") continue;
    const auto before = static_cast<double>(request.amount());
    const double after =
        std::min(std::ceil(before * rule.memory_factor) + static_cast<double>(rule.memory_added),
                 kMostMemory);
    if (before <= 0 || after <= before) continue;
    request.set_amount(static_cast<std::int64_t>(after));
    retry.shape.set_memory_growth(std::max(1.0, retry.shape.memory_growth()) * after / before);
    retry.changed = true;
  }
}

}  // namespace

void Categorize(const RetrySettings& settings, v1::Outcome& outcome) {
  auto [category, subcategory] = CategoryOf(settings, outcome);
  outcome.set_category(std::move(category));
  outcome.set_subcategory(std::move(subcategory));
}

bool HasRetryPolicy(const RetrySettings& settings, const JobDb& db, const std::string& name) {
  return settings.policies.contains(name) || db.retry_policies().contains(name);
}

std::vector<std::string> RetryPolicyNames(const RetrySettings& settings, const JobDb& db) {
  std::vector<std::string> names;
  names.reserve(settings.policies.size() + db.retry_policies().size());
  for (const auto& [name, unused] : settings.policies) names.push_back(name);
  for (const auto& [name, unused] : db.retry_policies()) {
    if (!settings.policies.contains(name)) names.push_back(name);
  }
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> RetryPolicyWarnings(const RetrySettings& settings, const JobDb& db) {
  std::vector<std::string> warnings;
  if (!settings.default_policy.empty() && !HasRetryPolicy(settings, db, settings.default_policy)) {
    warnings.push_back(fmt::format(
        "retryPolicy.defaultPolicyName is '{}', and there is no such retry policy; define it, or "
        "run `armadactl create retry-policy -f FILE`",
        Excerpt(settings.default_policy)));
  }
  for (const Queue& queue : db.queues()) {
    const auto& names = queue.settings.retry_policies();
    if (!queue.exists || names.empty() || HasRetryPolicy(settings, db, names[0])) continue;
    warnings.push_back(
        fmt::format("queue {} has the retry policy '{}', which is no longer defined; define it, or "
                    "update the queue",
                    queue.name, Excerpt(names[0])));
  }
  for (const auto& [name, unused] : db.retry_policies()) {
    if (!settings.policies.contains(name)) continue;
    warnings.push_back(fmt::format(
        "retry policy {0} in the configuration hides one that was created through the API; rename "
        "it, or run `armadactl delete retry-policy {0}` to drop the hidden one",
        name));
  }
  return warnings;
}

std::optional<RetryPolicy> PolicyOf(const RetrySettings& settings, const JobDb& db,
                                    const Queue& queue) {
  if (!settings.policies_enabled) return std::nullopt;
  const auto& names = queue.settings.retry_policies();
  const std::string& name = names.empty() ? settings.default_policy : names[0];
  const auto configured = settings.policies.find(name);
  if (configured != settings.policies.end()) return configured->second;
  const auto stored = db.retry_policies().find(name);
  if (stored != db.retry_policies().end()) return FromLog(stored->second);
  return std::nullopt;
}

std::optional<Retry> DecideReturn(const RetrySettings& settings, const logv1::Shape& shape,
                                  NodeId node, const v1::Outcome& outcome) {
  if (outcome.cause() != v1::CAUSE_RETURNED || shape.fail_fast()) return std::nullopt;
  Retry retry{shape};
  if (!outcome.attempted()) return retry;
  if (shape.returns() >= settings.most_returns) return std::nullopt;
  retry.shape.set_returns(shape.returns() + 1);
  Avoid(node, retry);
  return retry;
}

std::optional<Retry> DecideRetry(const RetrySettings& settings,
                                 const std::optional<RetryPolicy>& policy,
                                 const logv1::Shape& shape, NodeId node,
                                 const v1::Outcome& outcome) {
  if (shape.fail_fast() || settings.most_retries == 0U) return std::nullopt;
  const bool preempted = outcome.cause() == v1::CAUSE_PREEMPTED;
  const RetryPolicy::Rule* rule = policy ? RuleFor(*policy, outcome) : nullptr;
  const bool by_default = shape.retries() > 0 || (policy && policy->retry_by_default && !preempted);
  if (rule != nullptr ? !rule->retry : !by_default) return std::nullopt;

  Retry retry{shape};
  if (!preempted) {
    const std::uint32_t limit =
        shape.retries() > 0 || !policy
            ? std::min(shape.retries(), settings.most_retries.value_or(shape.retries()))
            : std::min(policy->limit, settings.most_retries.value_or(RetrySettings::kMostByPolicy));
    if (shape.retries_used() >= limit) return std::nullopt;
    retry.shape.set_retries_used(shape.retries_used() + 1);
  }
  // Neither another node nor more memory cures a run that was lost.
  if (rule != nullptr && outcome.cause() != v1::CAUSE_LOST) Mutate(*rule, node, retry);
  return retry;
}

}  // namespace armada
