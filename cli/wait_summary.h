#pragma once

#include <string>

#include "cli/client/client.h"
#include "cli/tally.h"

namespace armada {

// "FAILED  ./shard.sh[3]  <id>  exited with code 3, after 1.2s", coloured for `fd`.
std::string VerdictLine(const v1::JobSummary& job, int fd);

// The lines that close a wait, coloured for `fd`: the jobs that did not simply succeed, the ends of
// their logs if `client` can fetch them, and the totals.
std::string ClosingSummary(Client* client, const Tally& tally, int fd);

}  // namespace armada
