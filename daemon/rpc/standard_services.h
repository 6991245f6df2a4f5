#pragma once

#include "daemon/rpc/router.h"

namespace armada {

// Adds gRPC's health check and reflection, which tell of all the services that `router` has.
// gRPC's own know only of services with generated stubs, and need threads of their own.
void AddStandardServices(Router& router);

}  // namespace armada
