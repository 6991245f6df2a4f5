#include "core/config/category_reader.h"

#include <re2/re2.h>

#include <array>
#include <memory>
#include <optional>

#include "core/config/names.h"

namespace armada {
namespace {

constexpr std::array<std::string_view, 1> kIgnoredCategoryKeys = {"action"};
constexpr std::array<std::string_view, 1> kIgnoredRuleKeys = {"hint"};

void ReadExitCodes(const Setting& setting, CategoryRule& rule) {
  if (!setting.present()) return;
  const Section fields = setting.Map({"operator", "values"});
  rule.other_exit_codes = fields["operator"].Choice({"In", "NotIn"}) == "NotIn";
  for (const Setting& code : fields["values"].Items()) {
    rule.exit_codes.push_back(static_cast<std::int32_t>(code.Integer(0, INT32_MIN, INT32_MAX)));
  }
  if (rule.exit_codes.empty()) setting.Refuse("it has no exit codes; list some under 'values'");
}

void ReadPattern(const Setting& setting, CategoryRule& rule) {
  if (!setting.present()) return;
  const Setting text = setting.is_map() ? setting.Map({"pattern"}).Required("pattern") : setting;
  auto pattern = std::make_shared<const RE2>(text.Text(), RE2::Quiet);
  if (!pattern->ok()) {
    text.Refuse(fmt::format("{}; write a regular expression in RE2's syntax",
                            Excerpt(pattern->error(), 200)));
  }
  rule.message = [pattern = std::move(pattern)](std::string_view message) {
    return RE2::PartialMatch({message.data(), message.size()}, *pattern);
  };
}

// Nothing if the rule could never apply here.
std::optional<CategoryRule> ReadCategoryRule(const Setting& item, const std::string& category) {
  const Section fields = item.Map({"containerName", "onExitCodes", "onTerminationMessage",
                                   "onConditions", "subcategory", "onPodError", "onPodEvents"},
                                  kIgnoredRuleKeys);
  CategoryRule rule{.category = category,
                    .subcategory = fields["subcategory"].Text(),
                    .container = fields["containerName"].Text()};
  ReadExitCodes(fields["onExitCodes"], rule);
  ReadPattern(fields["onTerminationMessage"], rule);
  if (const Setting error = fields["onPodError"]; error.present()) {
    if (rule.message) error.Refuse("onTerminationMessage tests the same text; give one of the two");
    ReadPattern(error, rule);
    rule.container.clear();
  }
  for (const Setting& condition : fields["onConditions"].Items()) {
    const std::string_view name = condition.Choice({"OOMKilled", "DeadlineExceeded", "Evicted"});
    if (name == "OOMKilled") rule.causes.push_back(v1::CAUSE_OUT_OF_MEMORY);
    if (name == "DeadlineExceeded") rule.causes.push_back(v1::CAUSE_DEADLINE_EXCEEDED);
    if (name == "Evicted") rule.causes.push_back(v1::CAUSE_EVICTED);
  }

  // Without the test that it cannot make, the rule would apply to too much.
  if (fields["onPodEvents"].present()) {
    item.Warn("the rule is skipped, since a pod's events stay in its cluster; use onPodError");
    return std::nullopt;
  }
  if (rule.exit_codes.empty() && !rule.message && rule.causes.empty()) {
    item.Refuse("the rule tests nothing; add onExitCodes, onTerminationMessage or onConditions");
  }
  return rule;
}

}  // namespace

void ReadCategories(const Setting& setting, RetrySettings& settings) {
  const Section fields =
      setting.Map({"enabled", "defaultCategory", "defaultSubcategory", "categories"});
  std::vector<CategoryRule> rules;
  UniqueNames names;
  for (const Setting& item : fields["categories"].Items()) {
    const Section category = item.Map({"name", "rules"}, kIgnoredCategoryKeys);
    const std::string name = names.Add(category.Required("name"));
    const std::vector<Setting> items = category["rules"].Items();
    if (items.empty()) item.Refuse("the category has no rules; add one");
    for (const Setting& rule_item : items) {
      if (std::optional<CategoryRule> rule = ReadCategoryRule(rule_item, name)) {
        rules.push_back(*std::move(rule));
      }
    }
  }
  std::string default_category = fields["defaultCategory"].Text();
  std::string default_subcategory = fields["defaultSubcategory"].Text();

  if (!fields["enabled"].Bool(true)) return;
  settings.categories = std::move(rules);
  if (!default_category.empty()) settings.default_category = std::move(default_category);
  settings.default_subcategory = std::move(default_subcategory);
}

}  // namespace armada
