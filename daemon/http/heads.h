#pragma once

// The heads of requests and responses, between Beast's form and ours. For this folder alone.

#include <boost/beast/http/fields.hpp>
#include <boost/beast/http/message.hpp>
#include <string>

#include "daemon/http/message.h"

namespace armada {

// The request as handlers see it, unless its head breaks a rule that Beast does not check.
StatusOr<HttpRequest> ToRequest(const boost::beast::http::request_header<>& head);

// What the request settles about the form of its response.
struct ResponseTerms {
  unsigned version = 11;
  bool head_only = false;
  bool keep_alive = false;
  HttpFields headers;
};

std::string FormatHead(const HttpResponse& response, const ResponseTerms& terms, bool streamed);

}  // namespace armada
