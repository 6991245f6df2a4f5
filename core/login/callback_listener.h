#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/base/files.h"
#include "core/login/token.h"

namespace armada {

// The loopback address to which a provider sends the browser back (RFC 8252, 7.3).
class CallbackListener {
 public:
  using Query = std::map<std::string, std::string>;

  // Port 0 is any.
  static StatusOr<CallbackListener> Open(std::uint16_t port);

  std::string RedirectUri() const;

  // The query of the first request that has `state`, or of such an address on a line of `paste_fd`,
  // which may be -1. Any other request is turned away, and an idle one holds nothing up.
  StatusOr<Query> Await(const std::string& state, int paste_fd, const Patience& patience) const;

 private:
  CallbackListener() = default;

  std::vector<Fd> sockets_;
  std::uint16_t port_ = 0;
};

}  // namespace armada
