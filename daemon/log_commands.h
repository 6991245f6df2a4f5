#pragma once

// What `armadad` does to a log as a whole.

#include <array>
#include <string>

#include "core/os/home.h"
#include "daemon/settings.h"

namespace armada {

struct LogOptions {
  std::string file;
  std::string from;
  bool keep_unfinished = false;
};

inline constexpr std::array kLogCommands = {"backup", "verify", "restore", "move-log",
                                            "rebuild-views"};

// Runs one of those, and returns a report for the user. `backup` and `verify` may run beside a
// daemon. The others take the state folder's lock, and `restore` and `move-log` need a log that is
// empty and has no leader.
StatusOr<std::string> RunLogCommand(const Home& home, const DaemonFlags& flags,
                                    const std::string& command, const LogOptions& options);

// Keeps what can be read of the state folder's own log, under its lock, and prints a report.
Status RunRecover(const Home& home);

}  // namespace armada
