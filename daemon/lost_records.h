#pragma once

// SQLite takes a damaged write-ahead log for one that a crash cut short, and an emptied file for a
// new one. The log then looks sound, and its queued jobs may long since have run. Only the views,
// which take in nothing that is not durable, can tell.

#include <string>

#include "core/os/home.h"
#include "daemon/log/event_log.h"

namespace armada {

// What a state folder's views were made from.
struct ViewsOrigin {
  std::string log_id;
  Position position = 0;  // 0 if they are missing or damaged, and so will be made anew.

  static ViewsOrigin Of(const Home& home);
};

// Opens or creates the state folder's own log, which a daemon may be using. kDataLoss if it lacks
// records that the views have taken in.
StatusOr<std::unique_ptr<EventLog>> OpenWholeLog(const Home& home);

}  // namespace armada
