#pragma once

#include "core/base/time.h"
#include "daemon/metrics/exposition.h"

namespace armada {

// Under the names that every Prometheus client gives them. Neither the supervisor nor jobs count.
void AddProcessMetrics(Exposition& page, Time started);

}  // namespace armada
