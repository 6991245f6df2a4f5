#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/http/message.h"
#include "daemon/rpc/port.h"

namespace armada {

// Keeps a web page from using its visitor's browser to reach the server. A page of another origin
// shows in Origin. One whose own name has been pointed at this machine shows in Host.
class BrowserGuard {
 public:
  // Both lists are in lower case.
  BrowserGuard(const Port& port, std::vector<std::string> hosts, std::vector<std::string> origins);

  // A refusal, or the answer to a preflight. Nothing if the request may go on.
  std::optional<HttpResponse> Intercept(const HttpRequest& request) const;

  // The headers that let an allowed page read the response.
  HttpFields SharingHeaders(const HttpRequest& request) const;

 private:
  Status CheckHost(std::string_view header) const;
  bool IsListed(std::string_view origin) const;
  bool IsOwn(std::string_view origin, std::string_view host) const;

  bool tls_;
  std::vector<std::string> hosts_;
  std::vector<std::string> origins_;
};

}  // namespace armada
