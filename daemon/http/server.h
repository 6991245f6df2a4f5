#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "daemon/http/routes.h"
#include "daemon/rpc/port.h"

namespace armada {

// Serves routes over HTTP/1.1 until it is destroyed. One thread does all the I/O, and handlers run
// on others. It bounds what a client may send, and checks Host and Origin before any handler runs.
class HttpServer {
 public:
  struct Options {
    Port port;
    std::vector<std::string> allowed_hosts;
    std::vector<std::string> allowed_origins;
  };

  static StatusOr<std::unique_ptr<HttpServer>> Start(std::vector<HttpRoute> routes,
                                                     const Options& options);

  // Gives the requests in progress a moment to finish, and ends the streams that wait.
  virtual ~HttpServer() = default;

  // With the port that was chosen, if 0 was asked for.
  virtual const std::string& address() const = 0;
};

}  // namespace armada
