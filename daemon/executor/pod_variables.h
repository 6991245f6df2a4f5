#pragma once

// A container's environment and command line, as Kubernetes and Armada would give them.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/spec/job_spec.h"

namespace armada {

// What a pod can learn about itself.
struct PodFacts {
  const api::JobSubmitRequestItem& job;
  std::string job_id;
  std::string run_id;
  std::string queue;
  std::string job_set;
  std::string owner;
  std::optional<std::uint32_t> array_index;
  std::string array_item;
  std::string node;
  std::string pool;
  std::map<std::string, std::string> node_labels;
  std::map<std::string, std::int64_t> node_capacity;
};

std::string PodName(std::string_view job_id);

// Every name of a variable that describes a run. A job that submits others must not pass its own
// on.
bool DescribesARun(std::string_view name);

// Refuses a fieldRef or resourceFieldRef that names nothing. The field is relative to `source`.
std::optional<Problem> CheckVariableSource(const k8s::PodSpec& pod,
                                           const k8s::EnvVarSource& source);

struct ContainerCommand {
  std::map<std::string, std::string, std::less<>> variables;
  std::vector<std::string> argv;
};

// $(NAME) sees these variables alone, never the submitter's, just as it never sees an image's.
// Fails if the expansions are larger than any system would run.
StatusOr<ContainerCommand> ResolveCommand(const PodFacts& facts, const k8s::Container& container);

}  // namespace armada
