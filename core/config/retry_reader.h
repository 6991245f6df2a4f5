#pragma once

#include "core/config/section.h"
#include "core/scheduler/policy.h"

namespace armada {

// retryPolicy, retryPolicies and errorCategories.
RetrySettings ReadRetrySettings(const Section& scheduling);

}  // namespace armada
