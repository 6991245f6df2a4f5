#pragma once

#include <functional>

#include "daemon/agent/agent_settings.h"

namespace armada {

// Puts an uplink and a runtime together, and runs until SIGTERM or SIGINT, or until the state
// folder is deleted. Jobs go on. `on_ready` does not wait for the control plane. Call it before any
// thread is started.
Status RunAgent(const AgentFiles& files, const AgentSettings& settings,
                const std::function<void()>& on_ready);

}  // namespace armada
