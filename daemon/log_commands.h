#pragma once

// What `armadad` does to a log as a whole. Each returns a report for the user.

#include <string>

#include "core/os/home.h"
#include "daemon/settings.h"

namespace armada {

// These two may run beside a daemon. `file` may be empty for Verify, to check the daemon's log.
StatusOr<std::string> BackUp(const Home& home, const LogSettings& given, const std::string& file);
StatusOr<std::string> Verify(const Home& home, const LogSettings& given, const std::string& file);

// These need the state folder's lock, and the first two a log that is empty and has no leader.
StatusOr<std::string> Restore(const Home& home, const LogSettings& given, const std::string& file,
                              bool keep_unfinished);
StatusOr<std::string> MoveLog(const Home& home, const Settings& from, const Settings& to);
StatusOr<std::string> RebuildViews(const Home& home, const LogSettings& given);

}  // namespace armada
