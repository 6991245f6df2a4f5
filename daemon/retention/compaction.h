#pragma once

#include <stop_token>
#include <string>

#include "daemon/log/event_log.h"
#include "daemon/views/views.h"

namespace armada {

// Gives the log a base that holds what the views hold now, and erases the records before it. The
// daemon works on meanwhile. If it fails or is killed, the log has its old base or the new one.
Status CompactLog(EventLog& log, Views& views, const std::stop_token& stop);

// If the log's base is damaged, makes another from the views, which loses nothing. Returns whether
// it did; it cannot if the views are lost too. No daemon may be running.
StatusOr<bool> MendBase(const std::string& log_path, const std::string& views_path);

}  // namespace armada
