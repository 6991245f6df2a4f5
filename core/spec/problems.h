#pragma once

// Small tools for the validators. A field's path grows as its problem returns, so a valid job
// builds no strings.

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include "core/spec/job_spec.h"

namespace armada {

using Verdict = std::optional<Problem>;

template <typename... Args>
Problem Refuse(std::string_view field, fmt::format_string<Args...> format, Args&&... args) {
  return {.field = std::string(field), .message = fmt::format(format, std::forward<Args>(args)...)};
}

inline Verdict Inside(std::string_view parent, Verdict verdict) {
  if (verdict) {
    verdict->field =
        fmt::format("{}{}{}", parent, verdict->field.empty() ? "" : ".", verdict->field);
  }
  return verdict;
}

template <typename List, typename Check>
Verdict CheckEach(std::string_view field, const List& list, const Check& check) {
  for (int i = 0; i < list.size(); ++i) {
    if (Verdict verdict = check(list[i])) {
      return Inside(fmt::format("{}[{}]", field, i), std::move(verdict));
    }
  }
  return std::nullopt;
}

// Reports the least key with a problem, since a protobuf map's order changes from run to run.
template <typename Map, typename Check>
Verdict CheckEntries(std::string_view field, const Map& map, const Check& check) {
  Verdict first;
  std::string_view first_key;
  for (const auto& entry : map) {
    if (first && entry.first > first_key) continue;
    if (Verdict verdict = check(entry.first, entry.second)) {
      first = std::move(verdict);
      first_key = entry.first;
    }
  }
  return Inside(field, Inside(first_key, std::move(first)));
}

// The value of an annotation, or null.
inline const std::string* FindAnnotation(const api::JobSubmitRequestItem& job,
                                         std::string_view key) {
  if (job.annotations().empty()) return nullptr;
  const auto found = job.annotations().find(std::string(key));
  return found == job.annotations().end() ? nullptr : &found->second;
}

// The problem, as one of that annotation.
inline Verdict InAnnotation(std::string_view key, Verdict verdict) {
  return Inside("annotations", Inside(key, std::move(verdict)));
}

// How the job names its pod.
inline std::string_view PodField(const api::JobSubmitRequestItem& job) {
  return job.has_pod_spec() ? "podSpec" : "podSpecs[0]";
}

}  // namespace armada

#define RETURN_IF_PROBLEM(expression)                                               \
  do {                                                                              \
    if (::armada::Verdict returned_verdict = (expression)) return returned_verdict; \
  } while (false)
