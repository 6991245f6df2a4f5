#pragma once

#include <functional>
#include <string_view>

#include "daemon/agent/agent_settings.h"

namespace armada {

// Asks the control plane whether this executor may connect, and changes nothing there. Returns
// `flags` with the name, and with the pool if the token has chosen it. `notify` hears of a wait.
// `kept` is from the last join in this folder.
//
// kUnavailable: it cannot be reached, or is not trusted. kAlreadyExists: the name is in use.
StatusOr<JoinFlags> AskToJoin(JoinFlags flags, const JoinFlags& kept, const AgentSettings& settings,
                              const std::function<void(std::string_view)>& notify);

}  // namespace armada
