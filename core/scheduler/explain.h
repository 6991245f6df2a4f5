#pragma once

// The scheduler's reasons, in words. See Scheduler::WhyNever and Scheduler::WhyWaiting.

#include <optional>
#include <string>

#include "core/scheduler/scheduler.h"

namespace armada {

std::optional<std::string> ExplainNeverFits(const JobDb& db, const Demand& demand);
std::string ExplainWait(const View& view, JobNumber number);

}  // namespace armada
