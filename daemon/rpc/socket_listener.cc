#include "daemon/rpc/socket_listener.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include <spdlog/spdlog.h>

#include "core/os/sockets.h"

namespace armada {

SocketListener::SocketListener(Fd socket, std::function<void(Fd)> on_connection)
    : socket_(std::move(socket)),
      on_connection_(std::move(on_connection)),
      thread_([this] { Run(); }) {}

SocketListener::~SocketListener() { stop_.Ring(); }

void SocketListener::Run() {
  constexpr int kOutOfFilesDelayMs = 100;
  while (true) {
    std::array<pollfd, 2> fds = {{{stop_.fd(), POLLIN, 0}, {socket_.get(), POLLIN, 0}}};
    poll(fds.data(), fds.size(), -1);
    if (fds[0].revents != 0) return;

    Fd connection(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!connection) {
      // The client waits in the backlog until a file is free.
      if (errno == EMFILE || errno == ENFILE) poll(fds.data(), 1, kOutOfFilesDelayMs);
    } else if (const uid_t uid = PeerOf(connection.get()).uid; uid == geteuid()) {
      on_connection_(std::move(connection));
    } else {
      spdlog::warn("refused a connection from uid {}", uid);
    }
  }
}

}  // namespace armada
