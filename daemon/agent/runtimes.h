#pragma once

#include <memory>

#include "daemon/agent/agent_settings.h"
#include "daemon/link/runtime.h"

namespace armada {

// Reads the credentials of a cluster, if the settings have one. Returns the kubeconfig's context.
StatusOr<std::string> CheckClusterAccess(const AgentSettings& settings);

// Whichever the settings choose. `files` and `uplink` must outlive it.
StatusOr<std::unique_ptr<Runtime>> StartRuntime(const AgentFiles& files,
                                                const AgentSettings& settings, Uplink& uplink);

}  // namespace armada
