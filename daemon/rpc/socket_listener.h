#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "core/base/files.h"
#include "daemon/notify/doorbell.h"

namespace armada {

// Accepts connections on some sockets. gRPC's own listener stops for good once it has run out of
// files.
class SocketListener {
 public:
  // Called on the listener's thread, with a socket that does not block.
  using Handler = std::function<void(const Fd& listening, Fd connection)>;

  SocketListener(std::vector<Fd> sockets, Handler on_connection);
  ~SocketListener();

 private:
  void Run();

  const std::vector<Fd> sockets_;
  const Handler on_connection_;
  Doorbell stop_;
  std::jthread thread_;
};

}  // namespace armada
