#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/http/message.h"

namespace armada {

// What a request line asks for, decoded.
struct HttpTarget {
  std::vector<std::string> path;
  HttpFields query;
  std::string authority;  // Only in a whole URL, as is sent to a proxy.
};

StatusOr<HttpTarget> ParseTarget(std::string_view text);

struct Authority {
  std::string host;  // In lower case, with no last dot.
  std::string port;  // Empty if none is given.
  bool is_address = false;
};

// HOST or HOST:PORT.
std::optional<Authority> ParseAuthority(std::string_view text);

}  // namespace armada
