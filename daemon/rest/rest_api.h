#pragma once

#include <vector>

#include "daemon/http/routes.h"
#include "daemon/rpc/router.h"

namespace armada {

// Armada's REST routes, /health, and their description. `router` must outlive them.
std::vector<HttpRoute> RestApi(const Router& router);

}  // namespace armada
