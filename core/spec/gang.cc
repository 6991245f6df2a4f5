#include "core/spec/gang.h"

#include <utility>

#include "core/base/text.h"
#include "core/spec/annotations.h"
#include "core/spec/problems.h"

namespace armada {
namespace {

std::string AnnotationField(std::string_view key) { return fmt::format("annotations.{}", key); }

std::optional<std::uint32_t> ParseCardinality(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  const std::optional<std::int64_t> number = ParseInt(text);
  if (!number || *number < 1 || !std::in_range<std::uint32_t>(*number)) {
    return std::nullopt;
  }
  return static_cast<std::uint32_t>(*number);
}

}  // namespace

std::optional<GangSpec> GangOf(const api::JobSubmitRequestItem& job) {
  const std::string* id = FindAnnotation(job, annotation::kGangId);
  if (id == nullptr) return std::nullopt;
  const std::string* size = FindAnnotation(job, annotation::kGangCardinality);
  const std::uint32_t cardinality = size == nullptr ? 1 : ParseCardinality(*size).value_or(1);
  if (cardinality == 1) return std::nullopt;
  const std::string* label = FindAnnotation(job, annotation::kGangUniformity);
  return GangSpec{
      .id = *id, .cardinality = cardinality, .uniformity_label = label == nullptr ? "" : *label};
}

std::optional<Problem> ValidateGang(const api::JobSubmitRequestItem& job) {
  const std::string* id = FindAnnotation(job, annotation::kGangId);
  if (id == nullptr) return std::nullopt;
  if (id->empty()) {
    return Refuse(AnnotationField(annotation::kGangId),
                  "the gang id is empty; give all the gang's members the same name");
  }
  const std::string* size = FindAnnotation(job, annotation::kGangCardinality);
  if (size == nullptr) {
    return Refuse(AnnotationField(annotation::kGangId),
                  "the gang has no size; add the annotation {} with its number of members",
                  annotation::kGangCardinality);
  }
  const std::optional<std::uint32_t> cardinality = ParseCardinality(*size);
  if (!cardinality) {
    return Refuse(AnnotationField(annotation::kGangCardinality),
                  "'{}' is not a number of members; use a whole number from 1 up", Excerpt(*size));
  }
  const std::string* fail_fast = FindAnnotation(job, annotation::kFailFast);
  if (*cardinality > 1 && fail_fast != nullptr && *fail_fast != "true") {
    return Refuse(AnnotationField(annotation::kFailFast),
                  "a gang always fails fast, so this cannot be '{}'; remove it, or write \"true\"",
                  Excerpt(*fail_fast));
  }
  return std::nullopt;
}

std::optional<Problem> GangChecker::Add(std::size_t index, std::string_view queue,
                                        const api::JobSubmitRequestItem& job) {
  const std::optional<GangSpec> gang = GangOf(job);
  if (!gang) return std::nullopt;
  const std::string& priority_class = PodOf(job).priorityclassname();
  Members& first =
      gangs_.try_emplace({std::string(queue), gang->id}, Members{*gang, priority_class, index})
          .first->second;
  const bool lenient = strictness_ == Strictness::kLenient;
  if (priority_class.empty()) {
    first.some_name_none = true;
  } else if (lenient && first.priority_class.empty()) {
    first.priority_class = priority_class;
    first.named_by = index;
  }

  const auto differs = [&](std::string_view field, std::string_view here, std::string_view there) {
    return Refuse(field,
                  "this member of gang '{}' has '{}', but the first has '{}'; make them the same",
                  Excerpt(gang->id), Excerpt(here), Excerpt(there));
  };
  if (gang->cardinality != first.gang.cardinality) {
    return differs(AnnotationField(annotation::kGangCardinality), std::to_string(gang->cardinality),
                   std::to_string(first.gang.cardinality));
  }
  if (priority_class != first.priority_class && !(lenient && priority_class.empty())) {
    return Inside(PodField(job),
                  differs("priorityClassName", priority_class, first.priority_class));
  }
  if (gang->uniformity_label != first.gang.uniformity_label) {
    return differs(AnnotationField(annotation::kGangUniformity), gang->uniformity_label,
                   first.gang.uniformity_label);
  }
  return std::nullopt;
}

std::optional<std::pair<std::size_t, Problem>> GangChecker::CheckDefaultClass(
    std::string_view name) const {
  const Members* first = nullptr;
  for (const auto& [key, members] : gangs_) {
    if (members.some_name_none && !members.priority_class.empty() &&
        members.priority_class != name &&
        (first == nullptr || members.named_by < first->named_by)) {
      first = &members;
    }
  }
  if (first == nullptr) return std::nullopt;
  return std::pair(
      first->named_by,
      Refuse("podSpec.priorityClassName",
             "this member of gang '{}' has '{}', but another names no class and so has "
             "'{}'; make them the same",
             Excerpt(first->gang.id), Excerpt(first->priority_class), Excerpt(name)));
}

}  // namespace armada
