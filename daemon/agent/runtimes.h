#pragma once

#include <memory>

#include "daemon/agent/agent_settings.h"
#include "daemon/link/runtime.h"

namespace armada {

// Whichever the settings choose. `files` and `uplink` must outlive it.
StatusOr<std::unique_ptr<Runtime>> StartRuntime(const AgentFiles& files,
                                                const AgentSettings& settings, Uplink& uplink);

}  // namespace armada
