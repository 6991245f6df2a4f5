#pragma once

// Finds and starts this machine's daemon.

#include <string>
#include <vector>

#include "core/base/files.h"
#include "core/os/home.h"

namespace armada {

// A closed Fd if no daemon is listening.
StatusOr<Fd> FindDaemon(const Home& home);

// The flags that the last daemon had, unless `daemon stop` ended it.
std::vector<std::string> SavedDaemonFlags(const Home& home);

// Connects to the daemon, starting it with `flags` if there is none. Of several callers at once,
// one starts it. It holds none of our files, so a caller that reads our output to its end is not
// kept.
StatusOr<Fd> FindOrStartDaemon(const Home& home, const std::vector<std::string>& flags);

// The two halves of that. StartDaemon needs the lock held.
StatusOr<Fd> LockDaemonStart(const Home& home);
StatusOr<Fd> StartDaemon(const Home& home, const std::vector<std::string>& flags);

// Whether a daemon would accept these flags and its configuration file.
Status CheckDaemonSettings(const Home& home, std::vector<std::string> flags);

}  // namespace armada
