#pragma once

#include <string>
#include <vector>

#include "cli/ui/command.h"
#include "core/spec/job_spec.h"

namespace armada {

// The flags that describe a job given as `-- COMMAND`. Empty means not given.
struct JobOptions {
  std::string queue;
  std::string job_set;
  std::string name;
  std::string cpu;
  std::string memory;
  std::string gpu;
  std::string priority;
  std::string priority_class;
  std::string time_limit;
  std::string grace_period;
  std::string retries;
  std::string image;
  std::vector<std::string> environment;

  void AddTo(Command& command);

  bool operator==(const JobOptions&) const = default;
};

// One valid job that runs `words` exactly as they are. An error names the flag at fault.
StatusOr<api::JobSubmitRequest> MakeCommandJob(const JobOptions& options,
                                               const std::vector<std::string>& words);

// A problem with such a job, in terms of the flags.
std::string DescribeOptionProblem(const Problem& problem);

}  // namespace armada
