#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "core/spec/job_spec.h"

namespace armada {

struct GangSpec {
  std::string id;
  std::uint32_t cardinality = 0;
  std::string uniformity_label;
};

// The gang of a valid job. A gang of one is no gang.
std::optional<GangSpec> GangOf(const api::JobSubmitRequestItem& job);

// The first problem with a job's own gang annotations. ValidateJob includes it.
std::optional<Problem> ValidateGang(const api::JobSubmitRequestItem& job);

// Checks that the members of each gang in one submit agree with each other.
class GangChecker {
 public:
  GangChecker() = default;
  // When strict, naming the default priority class differs from naming none.
  explicit GangChecker(Strictness strictness) : strictness_(strictness) {}

  // `job` is valid, with or without its defaults.
  std::optional<Problem> Add(std::string_view queue, const api::JobSubmitRequestItem& job);

 private:
  struct FirstMember {
    GangSpec gang;
    std::string priority_class;
  };

  Strictness strictness_ = Strictness::kLenient;
  std::map<std::pair<std::string, std::string>, FirstMember> gangs_;  // By queue and gang id.
};

}  // namespace armada
