#pragma once

// The part of an api.Queue that the engine acts on.

#include "core/api/proto/armada/queue.pb.h"
#include "core/base/status.h"
#include "core/jobdb/job_db.h"
#include "core/scheduler/policy.h"

namespace armada {

// Refuses a limit that makes no sense. The definition is left for the caller to add.
StatusOr<logv1::QueueUpserted> SettingsOf(const api::Queue& queue);

// Refuses the names of priority classes and retry policies that do not exist, and slips for the
// names of resources.
Status CheckNames(const logv1::QueueUpserted& settings, const Policy& policy, const JobDb& db);

}  // namespace armada
