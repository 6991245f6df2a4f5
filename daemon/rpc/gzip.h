#pragma once

#include <string>
#include <string_view>

#include "core/base/status.h"

namespace armada {

// No protobuf message and no JSON text begins as gzip does.
inline bool IsGzip(std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); }

// kResourceExhausted as soon as the result passes kMaxRequestBytes.
StatusOr<std::string> GunzipRequest(std::string_view compressed);

}  // namespace armada
