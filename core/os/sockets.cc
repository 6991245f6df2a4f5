#include "core/os/sockets.h"

#include <fcntl.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace armada {
namespace {

// Makes a socket and calls bind or connect on it.
StatusOr<Fd> SocketFor(const std::string& path, int flags,
                       int (*attach)(int, const sockaddr*, socklen_t), std::string_view verb) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::string name = path;
  Fd folder;
  if (name.size() >= sizeof address.sun_path) {
    // An address holds 107 bytes. A longer path is reached through its open folder.
    const std::size_t slash = path.rfind('/');
    ASSIGN_OR_RETURN(folder, OpenFile(path.substr(0, slash), O_PATH | O_DIRECTORY));
    name = fmt::format("/proc/self/fd/{}{}", folder.get(), path.substr(slash));
  }
  name.copy(address.sun_path, sizeof address.sun_path - 1);

  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  if (fd && TEMP_FAILURE_RETRY(attach(fd.get(), generic, sizeof address)) == 0) return fd;
  const int error = errno;
  return SystemError(error, fmt::format("cannot {} {}", verb, path));
}

}  // namespace

StatusOr<Fd> ListenAt(const std::string& path) {
  unlink(path.c_str());
  ASSIGN_OR_RETURN(Fd fd, SocketFor(path, SOCK_NONBLOCK, bind, "listen at"));
  if (listen(fd.get(), SOMAXCONN) != 0) return SystemError(errno, "cannot listen");
  return fd;
}

StatusOr<Fd> ConnectTo(const std::string& path) {
  return SocketFor(path, 0, connect, "connect to");
}

StatusOr<std::pair<Fd, Fd>> SocketPair() {
  std::array<int, 2> fds{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds.data()) != 0) {
    return SystemError(errno, "cannot make a socket pair");
  }
  return std::pair(Fd(fds[0]), Fd(fds[1]));
}

ucred PeerOf(int socket) {
  ucred peer{.pid = 0, .uid = static_cast<uid_t>(-1), .gid = static_cast<gid_t>(-1)};
  socklen_t size = sizeof peer;
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

void SetNonBlocking(int fd) { fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK); }

}  // namespace armada
