#pragma once

#include <cstddef>
#include <string>

#include "core/jobdb/job_db.h"
#include "daemon/log/event_log.h"

namespace armada {

struct Recovered {
  JobDb db;
  Position position = 0;
  std::size_t changes_replayed = 0;
};

// The state at the end of the log, from its snapshot and the records after that.
// A damaged snapshot is passed over, for the base. kDataLoss if that or a record is damaged.
StatusOr<Recovered> Recover(EventLog& log);

// Likewise, as it was after a commit that is not before the base.
StatusOr<Recovered> RecoverAt(const EventLog& log, Position position);

// kDataLoss if any part of the base is damaged.
Status VerifyBase(LogReader& log);

// Replaces a damaged log with a new one that holds its base and its records up to the damage, and
// keeps the old file beside it. Jobs that had not ended by then fail, since they may have run
// since. No daemon may be running. Returns a report for the user.
StatusOr<std::string> Salvage(const std::string& path);

}  // namespace armada
