#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "cli/client/client.h"
#include "cli/signals.h"
#include "cli/ui/job_text.h"
#include "core/base/time.h"

namespace armada {

struct WaitOptions {
  std::optional<Duration> timeout;
  bool logs = false;
  bool output_is_taken = false;  // Standard output is for a script, so report on standard error.
  std::string junit;             // A path that CheckReportPath has passed, or empty.
  std::uint64_t job_count = 0;   // If it is known.
  // With this, a signal has the report written and then ends the process.
  std::optional<Interruption> interruption;
  // Before that, these are cancelled and seen to end.
  std::optional<v1::JobSelector> cancel_on_signal;
  std::function<void(const v1::JobSummary&)> on_end;
};

// Waits for the jobs, shows how that goes, and sums up. Returns kSuccess only if all succeeded or
// were not needed, kFailure otherwise, and kTimedOut if the time ran out first. Of a job set, only
// jobs that no rerun has superseded count. kAborted if our own output cannot be written.
StatusOr<int> AwaitJobs(Client& client, const v1::JobSelector& jobs, const WaitOptions& options);

// Waits for one job while its output is copied to ours, adding nothing of its own. Returns the job
// as it ended, and sets `reported` to whether a report could be written. It heeds the options about
// signals and the report; after a signal that cancels the job, the caller must exit.
StatusOr<v1::JobSummary> StreamJob(Client& client, const std::string& id,
                                   const WaitOptions& options, bool& reported);

Status CancelJobs(Client& client, const v1::JobSelector& jobs, const std::string& reason);

// Whether our output failed because its reader has gone.
bool IsClosedPipe(const Status& status);

}  // namespace armada
