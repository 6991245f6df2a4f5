#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/agent/agent_files.h"
#include "daemon/agent/join_flags.h"
#include "daemon/executor/machine.h"
#include "daemon/executor/process_runtime.h"
#include "daemon/kubernetes/runtime/kubernetes_settings.h"
#include "daemon/link/control_plane.h"
#include "daemon/metrics/log_format.h"

namespace armada {

struct AgentSettings {
  std::vector<std::string> warnings;
  LogFormat log_format = LogFormat::kText;

  // Either may be empty before a join.
  std::string name;
  ControlPlaneSettings control_plane;
  std::string pool;  // Empty unless it was chosen.

  // Without it, jobs run on this machine, as the two below say.
  std::optional<KubernetesSettings> kubernetes;
  NodeOverrides node;
  ProcessRuntimeOptions runtime;
};

// The configuration file, with the flags over it. Errors in either are kInvalidArgument.
StatusOr<AgentSettings> LoadAgentSettings(const AgentFiles& files, const JoinFlags& flags);

// What to tell its owner if a machine takes no job that was submitted over the network.
std::optional<std::string> NoticeOfAccounts(const AgentSettings& settings);

}  // namespace armada
