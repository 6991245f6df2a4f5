#pragma once

#include <memory>
#include <string>

#include "core/base/files.h"
#include "daemon/rpc/port.h"
#include "daemon/rpc/router.h"

namespace armada {

// Serves a router's methods over gRPC.
class GrpcServer {
 public:
  struct Options {
    Fd socket;  // A Unix socket that listens.
    Port port;
  };

  // `router` must outlive the server.
  static StatusOr<std::unique_ptr<GrpcServer>> Start(const Router& router, Options options);

  // Lets calls send what they have, briefly, and ends those that would wait with kUnavailable.
  virtual ~GrpcServer() = default;

  // With the port that was chosen, if the options said 0.
  virtual const std::string& tcp_address() const = 0;
};

}  // namespace armada
