#pragma once

#include "core/config/section.h"
#include "core/scheduler/policy.h"

namespace armada {

// The map under errorCategories. Sets the categories and their defaults in `settings`.
void ReadCategories(const Setting& setting, RetrySettings& settings);

}  // namespace armada
