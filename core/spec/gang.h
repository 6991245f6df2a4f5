#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/spec/job_spec.h"

namespace armada {

struct GangSpec {
  std::string id;
  std::uint32_t cardinality = 0;
  std::string uniformity_label;
};

// The gang of a valid job. A gang of one is no gang.
std::optional<GangSpec> GangOf(const api::JobSubmitRequestItem& job);

// Checks that the members of each gang in one submit agree with each other.
class GangChecker {
 public:
  std::optional<Problem> Add(std::string_view queue, const api::JobSubmitRequestItem& job);
};

}  // namespace armada
