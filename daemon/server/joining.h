#pragma once

// armadad.v1.Joining

#include <functional>
#include <string>
#include <vector>

#include "daemon/rpc/port.h"
#include "daemon/server/backend.h"

namespace armada {

class JoinTokenStore;

// Where executors are to connect.
struct Entrance {
  Port port;                          // As it is listening.
  std::string advertised;             // HOST or HOST:PORT, if it was given.
  std::vector<std::string> replicas;  // In place of that, if they were given.
};

void AddJoining(Router& router, const Backend& backend, JoinTokenStore& tokens,
                const std::function<Entrance()>& entrance);

}  // namespace armada
