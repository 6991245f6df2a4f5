#include "core/spec/dependencies.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/ids.h"
#include "core/base/text.h"
#include "core/spec/annotations.h"
#include "core/spec/problems.h"

namespace armada {
namespace {

namespace v1 = ::armadad::v1;
using NamedRule = std::pair<std::string_view, v1::Rule>;

constexpr auto kLists = std::to_array<NamedRule>({
    {annotation::kAfter, v1::RULE_ALL_SUCCESS},
    {annotation::kAfterAny, v1::RULE_ANY_END},
    {annotation::kAfterFailure, v1::RULE_AT_LEAST_ONE_FAILED},
});

constexpr auto kRules = std::to_array<NamedRule>({
    {"ALL_SUCCESS", v1::RULE_ALL_SUCCESS},
    {"AT_LEAST_ONE_SUCCESS", v1::RULE_AT_LEAST_ONE_SUCCESS},
    {"NONE_FAILED", v1::RULE_NONE_FAILED},
    {"ALL_DONE", v1::RULE_ALL_DONE},
    {"AT_LEAST_ONE_FAILED", v1::RULE_AT_LEAST_ONE_FAILED},
    {"ALL_FAILED", v1::RULE_ALL_FAILED},
});

std::optional<v1::Rule> ParseRule(std::string text) {
  std::ranges::replace(text, '-', '_');
  for (const auto& [name, rule] : kRules) {
    if (EqualsIgnoringCase(Trim(text), name)) return rule;
  }
  return std::nullopt;
}

// Ids may also stand apart by lines or spaces, as `submit -o id` and a shell leave them.
std::vector<std::string> ParseParents(std::string text) {
  text = std::string(Trim(text));
  std::ranges::replace(text, '\n', ',');
  std::vector<std::string> parents;
  for (const std::string_view part : Split(text, ',')) {
    std::vector<std::string_view> words = Split(Trim(part), ' ');
    std::erase(words, "");
    if (words.size() > 1 &&
        std::ranges::all_of(words, [](auto word) { return Id::FromUlid(word).has_value(); })) {
      parents.insert(parents.end(), words.begin(), words.end());
    } else {
      parents.emplace_back(Trim(part));
    }
  }
  return parents;
}

}  // namespace

std::vector<Dependency> DependenciesOf(const api::JobSubmitRequestItem& job) {
  std::vector<Dependency> dependencies;
  const std::string* run_if = FindAnnotation(job, annotation::kRunIf);
  for (const auto& [key, rule] : kLists) {
    const std::string* list = FindAnnotation(job, key);
    if (list == nullptr) continue;
    const bool ruled = key == annotation::kAfter && run_if != nullptr;
    dependencies.push_back(
        {key, ruled ? ParseRule(*run_if).value_or(rule) : rule, ParseParents(*list)});
  }
  return dependencies;
}

std::optional<Problem> ValidateDependencies(const api::JobSubmitRequestItem& job) {
  for (const Dependency& dependency : DependenciesOf(job)) {
    // As when a script's variable is empty, because that job could not be submitted.
    if (std::ranges::count(dependency.parents, "") == 0) continue;
    return InAnnotation(
        dependency.annotation,
        Refuse(
            "",
            "an item of this list is empty; give ids or names, with one comma between each two"));
  }
  const std::string* run_if = FindAnnotation(job, annotation::kRunIf);
  if (run_if == nullptr) return std::nullopt;
  if (FindAnnotation(job, annotation::kAfter) == nullptr) {
    return InAnnotation(
        annotation::kRunIf,
        Refuse("", "this judges the jobs of {} (--after); name some", annotation::kAfter));
  }
  if (ParseRule(*run_if)) return std::nullopt;
  std::vector<std::string> names;
  names.reserve(kRules.size());
  for (const auto& [name, rule] : kRules) names.emplace_back(name);
  return InAnnotation(annotation::kRunIf, Refuse("", "'{}' is not a rule; write one of {}",
                                                 Excerpt(*run_if), Join(names, ", ")));
}

}  // namespace armada
