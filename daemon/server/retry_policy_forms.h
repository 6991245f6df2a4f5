#pragma once

// Retry policies between Armada's messages and ours.

#include <string>

#include "core/api/proto/armada/retry_policy.pb.h"
#include "core/base/status.h"
#include "core/scheduler/policy.h"

namespace armada {

// Refuses what Armada would, and a policy past our bounds.
StatusOr<logv1::RetryPolicyUpserted> ToLogPolicy(const api::RetryPolicy& policy);

// Of a policy in the configuration.
api::RetryPolicy ToApiPolicy(const std::string& name, const RetryPolicy& policy);

}  // namespace armada
