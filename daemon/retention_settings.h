#pragma once

#include "core/config/section.h"
#include "daemon/retention/keep_limits.h"

namespace armada {

// The `retention` section.
RetentionPolicy ReadRetentionPolicy(const Setting& setting);

}  // namespace armada
