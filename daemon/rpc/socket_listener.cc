#include "daemon/rpc/socket_listener.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <utility>

namespace armada {

SocketListener::SocketListener(std::vector<Fd> sockets, Handler on_connection)
    : sockets_(std::move(sockets)),
      on_connection_(std::move(on_connection)),
      thread_([this] { Run(); }) {}

SocketListener::~SocketListener() { stop_.Ring(); }

void SocketListener::Run() {
  constexpr int kOutOfFilesDelayMs = 100;
  std::vector<pollfd> fds = {{stop_.fd(), POLLIN, 0}};
  for (const Fd& socket : sockets_) fds.push_back({socket.get(), POLLIN, 0});
  while (true) {
    poll(fds.data(), fds.size(), -1);
    if (fds[0].revents != 0) return;
    for (std::size_t i = 0; i < sockets_.size(); ++i) {
      if (fds[i + 1].revents == 0) continue;
      Fd connection(accept4(sockets_[i].get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      if (connection) {
        on_connection_(sockets_[i], std::move(connection));
      } else if (errno == EMFILE || errno == ENFILE) {
        poll(fds.data(), 1, kOutOfFilesDelayMs);  // The client waits in the backlog.
      }
    }
  }
}

}  // namespace armada
