#pragma once

// The events of Armada's executors, as reports of runs.

#include <string>
#include <vector>

#include "core/api/proto/armada/executor_api.pb.h"
#include "core/engine/messages.h"

namespace armada {

// In order. Events that say nothing of a run, or name one that cannot be ours, are left out.
std::vector<RunReport> ReadEvents(const executorapi::EventList& list, Time now);

// An end that the executor does not report, and that follows from what it lists.
RunReport InferredEnd(Id run, v1::Cause cause, const std::string& message);

}  // namespace armada
