#include "daemon/http/message.h"

#include <algorithm>

#include "core/api/codec/emit.h"

namespace armada {

std::string_view HttpRequest::Header(std::string_view name) const {
  const auto found = std::ranges::find(headers, name, &HttpFields::value_type::first);
  if (found == headers.end()) return {};
  return found->second;
}

HttpStatus HttpStatusOf(StatusCode code) {
  switch (code) {
    case StatusCode::kOk:
      return {200, "OK"};
    case StatusCode::kInvalidArgument:
    case StatusCode::kFailedPrecondition:
    case StatusCode::kOutOfRange:
      return {400, "Bad Request"};
    case StatusCode::kUnauthenticated:
      return {401, "Unauthorized"};
    case StatusCode::kPermissionDenied:
      return {403, "Forbidden"};
    case StatusCode::kNotFound:
      return {404, "Not Found"};
    case StatusCode::kCancelled:
      return {408, "Request Timeout"};
    case StatusCode::kAlreadyExists:
    case StatusCode::kAborted:
      return {409, "Conflict"};
    case StatusCode::kResourceExhausted:
      return {429, "Too Many Requests"};
    case StatusCode::kUnimplemented:
      return {501, "Not Implemented"};
    case StatusCode::kUnavailable:
      return {503, "Service Unavailable"};
    case StatusCode::kDeadlineExceeded:
      return {504, "Gateway Timeout"};
    default:
      return {500, "Internal Server Error"};
  }
}

HttpResponse HttpError(const Status& status) {
  return HttpError(HttpStatusOf(status.code()).number, status);
}

HttpResponse HttpError(unsigned number, const Status& status) {
  HttpResponse response{.status = number};
  response.body = fmt::format(R"({{"error":{0},"code":{1},"message":{0}}})",
                              JsonString(Message(status)), status.raw_code());
  if (absl::IsUnauthenticated(status)) {
    response.headers.emplace_back("WWW-Authenticate", R"(Basic realm="armada", charset="UTF-8")");
    response.headers.emplace_back("WWW-Authenticate", R"(Bearer realm="armada")");
  }
  return response;
}

}  // namespace armada
