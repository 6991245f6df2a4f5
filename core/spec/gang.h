#pragma once

#include <cstddef>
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
  // When strict, naming any priority class differs from naming none.
  explicit GangChecker(Strictness strictness) : strictness_(strictness) {}

  // `job` is valid, with or without its defaults. `index` is its place in the submit.
  std::optional<Problem> Add(std::size_t index, std::string_view queue,
                             const api::JobSubmitRequestItem& job);

  // For the server, which knows the class that members get if they name none. Gives the first job
  // that names another, by its index.
  std::optional<std::pair<std::size_t, Problem>> CheckDefaultClass(std::string_view name) const;

 private:
  struct Members {
    GangSpec gang;
    std::string priority_class;  // The first that is named,
    std::size_t named_by = 0;    // and by which job.
    bool some_name_none = false;
  };

  Strictness strictness_ = Strictness::kLenient;
  std::map<std::pair<std::string, std::string>, Members> gangs_;  // By queue and gang id.
};

}  // namespace armada
