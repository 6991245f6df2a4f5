#pragma once

// The texts of `armadactl get scheduling-report`, `queue-report` and `job-report`.

#include <string>

#include "core/scheduler/explain.h"

namespace armada {

std::string WriteSchedulingReport(const Situation& situation);
std::string WriteQueueReport(const Situation& situation, QueueId id);
std::string WriteJobReport(const Situation& situation, JobNumber number);

}  // namespace armada
