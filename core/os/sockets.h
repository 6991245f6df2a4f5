#pragma once

// Unix stream sockets, at paths of any length.

#include <sys/socket.h>

#include <string>
#include <utility>

#include "core/base/files.h"

namespace armada {

// Replaces whatever is at `path`; the caller must hold the lock that makes it the owner.
// The socket does not block.
StatusOr<Fd> ListenAt(const std::string& path);

// kNotFound or kUnavailable when nobody listens.
StatusOr<Fd> ConnectTo(const std::string& path);

StatusOr<std::pair<Fd, Fd>> SocketPair();

// The process at the other end, or a uid of -1.
ucred PeerOf(int socket);

void SetNonBlocking(int fd);

}  // namespace armada
