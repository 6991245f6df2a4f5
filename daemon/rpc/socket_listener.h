#pragma once

#include <functional>
#include <thread>

#include "core/base/files.h"
#include "daemon/notify/doorbell.h"

namespace armada {

// Accepts connections on a Unix socket, from our own user alone: whoever can submit can run code.
class SocketListener {
 public:
  // `on_connection` is called on the listener's thread, with a socket that does not block.
  SocketListener(Fd socket, std::function<void(Fd)> on_connection);
  ~SocketListener();

 private:
  void Run();

  const Fd socket_;
  const std::function<void(Fd)> on_connection_;
  Doorbell stop_;
  std::jthread thread_;
};

}  // namespace armada
