#pragma once

#include <string_view>

#include "core/os/home.h"

namespace armada {

// armadad acts as the supervisor when it is started under this name.
inline constexpr std::string_view kSupervisorName = "armada-supervisor";

// Owns this machine's job processes, so that they outlive the daemon. `first_daemon` is a
// connection to the daemon that started it; later ones connect to the home's supervisor socket.
// Returns once no daemon is connected and no job runs. The process must have no other thread.
Status Supervise(const Home& home, int first_daemon);

}  // namespace armada
