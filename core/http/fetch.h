#pragma once

// A small blocking HTTP client, for talking to identity providers and their like.

#include <atomic>
#include <chrono>
#include <cstddef>
#include <optional>
#include <string>

#include "core/base/status.h"
#include "core/http/urls.h"

namespace armada {

struct FetchRequest {
  std::string url;
  NamedValues headers;
  // With one the request is a POST, of a form unless `headers` has a Content-Type.
  std::optional<std::string> body;
  std::string method;   // In place of GET or POST.
  std::string ca_file;  // PEM. If given, no other authority is trusted.
  std::string ca_pem;   // The same, as text.
  std::chrono::milliseconds timeout = std::chrono::seconds(30);  // For the whole exchange.
  std::size_t max_body_bytes = 1U << 20U;
  const std::atomic<bool>* cancelled = nullptr;  // Looked at once a second or more.
  bool no_proxy = false;
};

struct FetchReply {
  int status = 0;
  std::string body;
  std::string location;  // Of a redirect that was not followed.
};

// Any reply is a success, whatever its status. A redirect is followed only to https, and only by a
// request with no headers and no body, so credentials go nowhere but to `url`. The environment's
// proxy is used, except for loopback. No error quotes a header, a body or a query. Thread-safe.
//
// kInvalidArgument: the URL or a header is malformed.
// kFailedPrecondition: libcurl, `ca_file` or `ca_pem` cannot be loaded.
// kUnavailable: no whole reply came, or the server's certificate is not trusted.
StatusOr<FetchReply> Fetch(const FetchRequest& request);

}  // namespace armada
