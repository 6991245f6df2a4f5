#pragma once

#include <functional>
#include <optional>

#include "cli/client/client.h"
#include "cli/ui/job_text.h"
#include "core/base/time.h"

namespace armada {

struct WaitOptions {
  std::optional<Duration> timeout;
  bool logs = false;
  bool output_is_taken = false;  // Standard output is for a script, so report on standard error.
  std::function<void(const v1::JobSummary&)> on_end;
};

// Waits for the jobs, reports each that does not succeed, and sums up. Returns kSuccess only if all
// succeeded, kFailure if any did not, and kTimedOut if the time ran out first.
StatusOr<int> AwaitJobs(Client& client, const v1::JobSelector& jobs, const WaitOptions& options);

}  // namespace armada
