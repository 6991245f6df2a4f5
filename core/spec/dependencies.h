#pragma once

// The jobs that a job comes after. Each of its annotations kAfter, kAfterAny and kAfterFailure
// lists some between commas: by id, as "array:ID" for the whole array of that job, or by name.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/api/proto/armadad/types.pb.h"
#include "core/spec/job_spec.h"

namespace armada {

inline constexpr std::string_view kWholeArrayPrefix = "array:";

struct Dependency {
  std::string_view annotation;
  ::armadad::v1::Rule rule = ::armadad::v1::RULE_ALL_SUCCESS;
  std::vector<std::string> parents;
};

// Of a valid job. All must be met.
std::vector<Dependency> DependenciesOf(const api::JobSubmitRequestItem& job);

// Only the server knows whether the parents exist. ValidateJob includes this.
std::optional<Problem> ValidateDependencies(const api::JobSubmitRequestItem& job);

}  // namespace armada
