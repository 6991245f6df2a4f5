#pragma once

// Checking and copying whole logs, of any back end.

#include <cstddef>
#include <string>

#include "daemon/host/recovery.h"
#include "daemon/log/event_log.h"

namespace armada {

struct LogSummary {
  Position base = 0;
  Position end = 0;
  JobNumber submitted = 0;
  std::size_t unfinished = 0;
};

// Reads all of a log, which may be in use, and replays it from its base. kDataLoss names the first
// damage. A damaged snapshot is only warned of, since nothing needs it.
StatusOr<LogSummary> VerifyLog(EventLog& log);

// Into an empty log, in one step. Returns the base's position.
StatusOr<Position> CopyBase(LogReader& from, EventLog& to);

// Fills an empty log with all that `from`, which may be in use, held at one moment. The copy may be
// served though `from` has been moved. With `abandon_as`, its jobs that have not ended fail so.
StatusOr<LogSummary> CopyLog(EventLog& from, EventLog& to, const std::string& abandon_as = {});

// Appends that the log goes on at `place`, so that no daemon serves it.
Status MarkMoved(EventLog& log, const std::string& place);

// Replaces a damaged log with a new one that holds its base and its records up to the damage, and
// sets the old file and its views aside. Jobs that had not ended by then fail, since they may have
// run since. No daemon may be running. Returns a report for the user.
StatusOr<std::string> Salvage(const std::string& path, const std::string& views_path);
// The same, unless VerifyLog finds it sound.
StatusOr<std::string> SalvageIfDamaged(const std::string& path, const std::string& views_path);

// Renames a closed SQLite database with its side files.
Status MoveDatabase(const std::string& from, const std::string& to);

}  // namespace armada
