#pragma once

#include <optional>
#include <set>
#include <string>

#include "daemon/executor/container_rules.h"
#include "daemon/executor/process_runtime.h"

namespace armada {

// Judges the jobs of one submit, each by the runtime that will run it.
class RuntimeCheck {
 public:
  // `options` must outlive this. `network_user` is absent for a submit on the socket.
  RuntimeCheck(const ProcessRuntimeOptions& options, bool has_context,
               std::optional<std::string> network_user);

  // Writes the default runtime into a defaulted job. A pod that was accepted for containers must
  // not run on the host because the configuration changed while it waited.
  void Choose(api::JobSubmitRequestItem& job) const;

  std::optional<Problem> Add(const api::JobSubmitRequestItem& job);

  // One line about all the jobs added, or nothing if all is honoured.
  std::optional<std::string> Notice() const;

 private:
  const ProcessRuntimeOptions& options_;
  bool has_context_;
  std::optional<std::string> network_user_;
  ProcessRuntimeCheck processes_;
  std::optional<ContainerRights> rights_;  // Once a job has needed the engine.
  std::set<std::string> unhonoured_;       // In containers.
};

}  // namespace armada
