#pragma once

#include <string>
#include <vector>

#include "core/base/files.h"
#include "daemon/rpc/port.h"

namespace armada {

struct Listening {
  std::vector<Fd> sockets;  // One for each address of the host. None blocks.
  std::string address;      // With the port that was chosen, if that was 0.
};

// kUnavailable if it is in use at any address, or can be had at none.
StatusOr<Listening> ListenAtPort(const Port& port);

// Whether so few files are left that a connection from the network must not keep this one. The rest
// are for the log, the jobs and the socket.
bool IsAmongLastFiles(int fd);

}  // namespace armada
