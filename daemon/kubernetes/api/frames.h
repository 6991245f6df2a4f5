#pragma once

// The two framings of the API's streams.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace armada {

inline constexpr std::size_t kMaxFrameBytes = std::size_t{32} << 20U;

// Each of the Take functions moves `bytes` past its first frame, if that is whole, and fails if it
// is over kMaxFrameBytes.

// A watch puts its length, in four bytes, before each event.
StatusOr<std::optional<std::string_view>> TakeWatchFrame(std::string_view& bytes);

// RFC 6455.
struct WebSocketFrame {
  enum class Kind : std::uint8_t { kBinary = 2, kClose = 8, kPing = 9, kPong = 10 };

  Kind kind = Kind::kBinary;
  std::string_view payload;
};

StatusOr<std::optional<WebSocketFrame>> TakeServerFrame(std::string_view& bytes);
std::string ClientFrame(const WebSocketFrame& frame, std::uint32_t mask);

}  // namespace armada
