#pragma once

#include "daemon/server/backend.h"

namespace armada {

// armadad.v1.Lookout. The router keeps what they need.
void AddLookoutQueries(Router& router, const Backend& backend);

}  // namespace armada
