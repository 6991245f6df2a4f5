#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "core/jobdb/job_db.h"
#include "daemon/log/event_log.h"

namespace armada {

inline constexpr Position kAnyPosition = std::numeric_limits<std::int64_t>::max();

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

// Likewise, at about the end of a log that another process may be writing.
StatusOr<Recovered> RecoverLive(EventLog& log);

// The state that the records after the base follow from.
StatusOr<Recovered> RestoreBase(LogReader& log);

// Applies the records after the state's position, up to `end`. After an error it may have applied
// some, and can be called again.
Status CatchUp(LogReader& log, Position end, Recovered& state);

// kDataLoss if any part of the base is damaged.
Status VerifyBase(LogReader& log);

// Whether to replay so many changes would cost much, and more than twice a snapshot of `db`.
bool IsSnapshotDue(std::size_t changes, const JobDb& db);

}  // namespace armada
