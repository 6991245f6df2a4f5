#pragma once

#include <stop_token>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace armada {

// Whether it has only blanks and comments, or nothing.
bool HoldsNoSettings(const std::string& text);
// Whether anyone on the way could change what comes from there.
bool IsExposedConfigUrl(std::string_view url);
// With no password and no query.
std::string ShowConfigUrl(std::string_view url);

// Reads file://, http(s)://, s3://BUCKET/KEY or git+SCHEME://REPOSITORY@REF#PATH, in bounded time.
// kUnavailable if another try may succeed, and otherwise kInvalidArgument.
StatusOr<std::string> FetchConfig(const std::string& url, const std::stop_token& stop);

}  // namespace armada
