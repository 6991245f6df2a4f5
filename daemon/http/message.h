#pragma once

// Requests and responses, as those who answer them see them.

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/status.h"
#include "daemon/rpc/router.h"

namespace armada {

// Names and values, in order. A name may repeat.
using HttpFields = std::vector<std::pair<std::string, std::string>>;

// All but the body. The parts of the URL are decoded, and may be any bytes.
struct HttpRequest {
  std::string method;
  std::vector<std::string> path;  // Its segments.
  HttpFields parameters;          // The segments that the route's {names} stand for.
  HttpFields query;
  HttpFields headers;  // Names are in lower case.

  // The first value of the header, or "".
  std::string_view Header(std::string_view name) const;
};

// The rest of a body, made only as fast as the client takes it, in the way of a ReplyStream.
class HttpStream {
 public:
  virtual ~HttpStream() = default;

  // Adds a bounded amount to `text`. It may block.
  virtual ReplyStream::Flow Produce(std::string& text) = 0;

  // What ends the body when the server cuts it short.
  virtual std::string Abort(const Status& why) = 0;
};

struct HttpResponse {
  unsigned status = 200;
  std::string content_type = "application/json";
  HttpFields headers;  // Values must be printable ASCII.
  std::string body;
  bool chunked = false;                // Implied by `stream`.
  std::unique_ptr<HttpStream> stream;  // Follows `body`.
};

struct HttpStatus {
  unsigned number;
  std::string_view phrase;
};

// As grpc-gateway has it.
HttpStatus HttpStatusOf(StatusCode code);

// The body is {"error": <message>, "code": <gRPC's>, "message": <message>}.
HttpResponse HttpError(const Status& status);
HttpResponse HttpError(unsigned number, const Status& status);

}  // namespace armada
