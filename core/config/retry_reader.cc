#include "core/config/retry_reader.h"

#include "core/config/category_reader.h"
#include "core/config/names.h"
#include "core/spec/quantity.h"

namespace armada {
namespace {

constexpr std::int64_t kMaxRetries = 1'000'000;
constexpr double kMaxMemoryFactor = 1000;

bool ReadAction(const Setting& action) { return action.Choice({"Retry", "Fail"}) == "Retry"; }

void ReadMemoryGrowth(const Setting& setting, RetryPolicy::Rule& rule) {
  if (!setting.present()) return;
  const Section memory = setting.Map({"factor", "static"});
  const Setting factor = memory["factor"];
  const Setting added = memory["static"];
  if (factor.present() == added.present()) {
    setting.Refuse("memory grows in exactly one way; give either factor or static");
  }
  rule.memory_factor = factor.Number(1, 1, kMaxMemoryFactor);
  rule.memory_added = added.Quantity(kMemory);
  if (rule.memory_factor == 1 && rule.memory_added == 0) {
    setting.Refuse("memory would not grow; give a factor above 1, or a static amount above 0");
  }
}

RetryPolicy::Rule ReadRule(const Setting& item, std::span<const std::string> categories) {
  const Section fields = item.Map({"action", "onCategory", "onSubcategory", "mutate"});
  RetryPolicy::Rule rule{.retry = ReadAction(fields.Required("action")),
                         .category = fields.Required("onCategory").Name(),
                         .subcategory = fields["onSubcategory"].Text()};
  // Not a fault, since one policy may serve sites with different categories.
  if (std::ranges::find(categories, rule.category) == categories.end()) {
    fields["onCategory"].Warn(
        fmt::format("no failure has the category '{}'; use one of {}, or add it to errorCategories",
                    Excerpt(rule.category), Join(categories, ", ")));
  }

  const Section mutate = fields["mutate"].Map({"affinity", "resources"});
  rule.avoid_same_node = mutate["affinity"].Map({"avoidSameNode"})["avoidSameNode"].Bool();
  ReadMemoryGrowth(mutate["resources"].Map({"memory"})["memory"], rule);
  if (fields["mutate"].present() && !rule.retry) {
    fields["mutate"].Warn("it has no effect with `action: Fail`; remove it");
  }
  return rule;
}

std::vector<std::string> CategoryNames(const RetrySettings& settings) {
  std::vector<std::string> names = {"oom", "internal", "preempted", "evicted",
                                    settings.default_category};
  for (const CategoryRule& rule : settings.categories) names.push_back(rule.category);
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

void ReadPolicies(const Setting& list, RetrySettings& settings) {
  const std::vector<std::string> categories = CategoryNames(settings);
  UniqueNames names;
  for (const Setting& item : list.Items()) {
    // With apiVersion and kind, one of Armada's policy files can be pasted in.
    const Section fields =
        item.Map({"name", "retryLimit", "defaultAction", "rules", "apiVersion", "kind"});
    RetryPolicy& policy = settings.policies[names.Add(fields.Required("name"))];
    policy.limit =
        static_cast<std::uint32_t>(fields.Required("retryLimit").Integer(0, 0, kMaxRetries));
    if (!settings.most_retries && policy.limit > RetrySettings::kMostByPolicy) {
      fields["retryLimit"].Warn(
          fmt::format("a policy gives at most {} retries; raise retryPolicy.globalMaxRetries too",
                      RetrySettings::kMostByPolicy));
    }
    policy.retry_by_default = ReadAction(fields["defaultAction"]);
    for (const Setting& rule : fields["rules"].Items()) {
      policy.rules.push_back(ReadRule(rule, categories));
    }
  }
}

}  // namespace

RetrySettings ReadRetrySettings(const Section& scheduling) {
  RetrySettings settings;
  ReadCategories(scheduling["errorCategories"], settings);

  const Section general =
      scheduling["retryPolicy"].Map({"enabled", "globalMaxRetries", "defaultPolicyName"});
  settings.policies_enabled = general["enabled"].Bool(settings.policies_enabled);
  if (const Setting most = general["globalMaxRetries"]; most.present()) {
    settings.most_retries = static_cast<std::uint32_t>(most.Integer(0, 0, kMaxRetries));
  }
  ReadPolicies(scheduling["retryPolicies"], settings);
  // It may name a policy that is given through the API, so only the daemon can check it.
  settings.default_policy = general["defaultPolicyName"].Text();
  return settings;
}

}  // namespace armada
