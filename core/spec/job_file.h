#pragma once

// Reads Armada job files: YAML or JSON, in UTF-8 or UTF-16, of one document or several.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/spec/job_spec.h"

namespace armada {

class JobFile {
 public:
  // Decodes and validates every job. `name` is what messages call the file.
  // Errors are kInvalidArgument: "<name>:<line>: <field>: <cause>; <fix>".
  static StatusOr<JobFile> Read(std::string text, std::string name, Strictness strictness);

  // One for each document that is not empty. Jobs have no defaults applied.
  std::vector<api::JobSubmitRequest>& requests() { return requests_; }

  // Each begins "<name>:<line>: ". Repeats are folded, so there are never many.
  const std::vector<std::string>& warnings() const { return warnings_; }

  // "<name>:<line>: <field>: <message>" for a problem found later, such as by the server.
  // `job` counts from 0 across all documents. Slow: it may read the text again.
  std::string Describe(std::size_t job, const Problem& problem) const;

 private:
  class Reader;

  JobFile() = default;

  std::string name_;
  std::string text_;
  std::vector<api::JobSubmitRequest> requests_;
  std::vector<std::size_t> job_counts_;  // By document: the caller may empty `requests_`.
  std::vector<std::string> warnings_;
};

}  // namespace armada
