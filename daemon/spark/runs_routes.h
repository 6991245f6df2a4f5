#pragma once

#include <vector>

#include "daemon/http/routes.h"

namespace armada {

// Databricks' runs API and placementd's, as calls of armadad.v1.SparkRuns. `tls` is the port's.
std::vector<HttpRoute> SparkRunsRoutes(const Router& router, bool tls);

}  // namespace armada
