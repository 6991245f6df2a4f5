#pragma once

// SQLite takes a damaged write-ahead log for one that a crash cut short, and an emptied file for a
// new one. The log then looks sound, and its queued jobs may long since have run. Only the views,
// which take in nothing that is not durable, can tell.

#include <memory>

#include "core/os/home.h"
#include "daemon/log/event_log.h"

namespace armada {

// Opens or creates the state folder's own log, which a daemon may be using. kDataLoss if it lacks
// records that the views have taken in.
StatusOr<std::unique_ptr<EventLog>> OpenWholeLog(const Home& home);

}  // namespace armada
