#include "daemon/http/heads.h"

#include <array>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/write.hpp>
#include <ctime>
#include <sstream>
#include <utility>

#include "core/base/text.h"
#include "daemon/http/url.h"

namespace armada {
namespace {

namespace http = boost::beast::http;

std::string HttpDate() {
  const std::time_t now = std::time(nullptr);
  std::tm fields{};
  std::array<char, 32> text{};
  return {text.data(),
          std::strftime(text.data(), text.size(), "%a, %d %b %Y %T GMT", gmtime_r(&now, &fields))};
}

}  // namespace

StatusOr<HttpRequest> ToRequest(const http::request_header<>& head) {
  const std::size_t hosts = head.count(http::field::host);
  if (hosts > 1 || (hosts == 0 && head.version() >= 11)) {
    return InvalidArgument("the request must have one Host header");
  }
  for (const auto name : {http::field::authorization, http::field::origin,
                          http::field::content_encoding, http::field::transfer_encoding}) {
    if (head.count(name) <= 1) continue;
    return InvalidArgument("the request has more than one {} header; send one",
                           std::string_view(http::to_string(name)));
  }
  // A proxy could see the end of such a body elsewhere than we do.
  if (head.count(http::field::transfer_encoding) > 0 &&
      (head.version() < 11 ||
       !EqualsIgnoringCase(head[http::field::transfer_encoding], "chunked"))) {
    return InvalidArgument("the only Transfer-Encoding taken is chunked, in HTTP/1.1");
  }

  ASSIGN_OR_RETURN(HttpTarget target, ParseTarget(head.target()));
  HttpRequest request{.method = head.method_string(),
                      .path = std::move(target.path),
                      .query = std::move(target.query)};
  if (!target.authority.empty()) request.headers.emplace_back("host", target.authority);
  for (const auto& field : head) {
    request.headers.emplace_back(Lower(field.name_string()), field.value());
  }
  return request;
}

std::string FormatHead(const HttpResponse& response, const ResponseTerms& terms, bool streamed) {
  http::response<http::empty_body> head(static_cast<http::status>(response.status), terms.version);
  head.set(http::field::date, HttpDate());
  if (streamed || !response.body.empty()) {
    head.set(http::field::content_type, response.content_type);
    head.set("X-Content-Type-Options", "nosniff");
  }
  if (streamed) {
    head.chunked(terms.version >= 11);
    head.set("X-Accel-Buffering", "no");  // Or nginx would hold events back.
  } else if (head.result() != http::status::no_content) {
    head.content_length(response.body.size());
  }
  head.keep_alive(terms.keep_alive);
  for (const auto& [name, value] : terms.headers) head.insert(name, value);
  for (const auto& [name, value] : response.headers) head.insert(name, value);
  if (head.count(http::field::cache_control) == 0) head.set(http::field::cache_control, "no-store");
  std::ostringstream text;
  text << head.base();
  return text.str();
}

}  // namespace armada
