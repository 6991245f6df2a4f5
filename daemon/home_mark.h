#pragma once

// A state folder's note of the shared log that it follows. It keeps a daemon from beginning an
// empty history by mistake, and from trusting views of records that the store has since lost.

#include <cstddef>
#include <optional>
#include <string>

#include "core/jobdb/job_db.h"
#include "core/os/home.h"
#include "daemon/log/shared_log.h"

namespace armada {

struct HomeMark {
  std::string place;
  std::string first_id;  // As in logv1::LogMoved.
  Term term = 0;         // The latest that was seen.

  static std::optional<HomeMark> Load(const Home& home);
  Status Save(const Home& home) const;
  static void Remove(const Home& home);
};

// What names a history wherever its log is moved or restored.
const std::string& FirstIdOf(const JobDb& db, const EventLog& log);

// Whether anybody has stored anything in it.
bool IsUsed(const JobDb& db);

// Those on the local executor.
std::size_t CountLocalRuns(const JobDb& db);

// Before the log is opened: a folder that has followed a shared log is not served from SQLite, nor
// one with a log of its own from a shared one.
Status CheckHomeFits(const Home& home, const LogSettings& log);

// Once a shared log is read, and before the views are opened. It refuses another history than the
// folder's, and jobs that another daemon is running itself if this one `runs_jobs` too. It removes
// views that do not lead to the log, and returns the mark as it has saved it.
StatusOr<HomeMark> AdoptSharedLog(const Home& home, const LogSettings& settings, SharedLog& log,
                                  const JobDb& db, bool runs_jobs);

}  // namespace armada
