#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "daemon/http/message.h"

namespace armada {

// Takes a request's whole body, decompressed. It may block.
using HttpResponder = std::function<HttpResponse(std::string body)>;

// An answer that needs no body, such as a refusal, or else what is to take the body.
using HttpAdmission = std::variant<HttpResponse, HttpResponder>;

// Called before the body is read, on any thread. It may block. The request lasts until the
// responder returns. The waker is for an HttpStream.
using HttpHandler = std::function<HttpAdmission(const HttpRequest&, const Waker&)>;

struct HttpRoute {
  std::string method;  // A route for GET also serves HEAD.
  // As in /v1/queue/{name}, where {name} is one segment that is not empty. A last * is any more.
  std::string pattern;
  HttpHandler handler;
  // For load balancers: served by any method, under any host name, however busy the server is.
  bool probe = false;
  // For programs that know the server by names of their own: a request with Authorization and no
  // Origin may have any Host. The handler must then refuse it unless that header proves a user.
  bool any_host_with_login = false;
};

// The {names} of a pattern, in order.
std::vector<std::string> ParametersOf(std::string_view pattern);

// The first route that takes `request`, whose parameters are then filled in. Else a 404 or a 405.
std::variant<const HttpRoute*, HttpResponse> FindRoute(const std::vector<HttpRoute>& routes,
                                                       HttpRequest& request);

}  // namespace armada
