#pragma once

#include <string>

#include "core/os/home.h"

namespace armada {

// As `armadactl daemon restart`, with --grpc-listen unless that is empty. kFailedPrecondition if
// systemd runs the daemon.
StatusOr<int> RestartDaemon(const Home& home, const std::string& grpc_listen);

}  // namespace armada
