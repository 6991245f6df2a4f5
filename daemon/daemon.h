#pragma once

#include <functional>

#include "core/os/home.h"
#include "daemon/settings.h"

namespace armada {

// Puts the daemon's parts together and serves until told to stop by a client, SIGTERM or SIGINT, or
// until the state folder is deleted. `settings` were loaded with `flags`, and SIGHUP loads them
// again. Call it with LockHome's lock held, before any thread is started.
Status Serve(const Home& home, const DaemonFlags& flags, const Settings& settings,
             const std::function<void()>& on_ready);

}  // namespace armada
