#pragma once

#include <string>
#include <vector>

#include "cli/ui/command.h"
#include "cli/workspace.h"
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
  std::string pool;
  std::vector<std::string> node_selector;
  std::string kubernetes_namespace;
  std::vector<std::string> environment;
  WorkspaceOptions workspace;
  std::string array;
  std::string each_line;
  std::string max_running;
  std::vector<std::string> after;
  std::vector<std::string> after_any;
  std::vector<std::string> after_failure;
  std::string run_if;

  bool IsArray() const { return !array.empty() || !each_line.empty(); }

  void AddTo(Command& command);

  bool operator==(const JobOptions&) const = default;
};

// One valid job that runs `words` exactly as they are. An error names the flag at fault.
StatusOr<api::JobSubmitRequest> MakeCommandJob(const JobOptions& options,
                                               const std::vector<std::string>& words);

// The text of --each-line's file, which is valid; or nothing without that flag.
StatusOr<std::string> ReadArrayItems(const JobOptions& options);

// A problem with such a job, in terms of the flags.
std::string DescribeOptionProblem(const Problem& problem);

}  // namespace armada
