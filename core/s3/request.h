#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

#include "core/http/urls.h"

namespace armada {

struct S3Request {
  const char* method = "GET";
  std::string key;  // Empty for the bucket itself.
  NamedValues query;
  NamedValues headers;  // Their names are in lower case.
  std::string_view body;
  std::size_t max_reply_bytes = std::size_t{8} << 20U;
  std::chrono::seconds patience{10};  // For a connection, and then for any byte to pass.
};

struct S3Reply {
  int status = 0;
  std::string etag;
  std::string body;
};

}  // namespace armada
