#include "daemon/kubernetes/api/frames.h"

#include "core/base/bytes.h"
#include "core/base/text.h"

namespace armada {
namespace {

constexpr std::uint64_t kTwoBytesFollow = 126;
constexpr std::uint64_t kEightBytesFollow = 127;
constexpr std::uint64_t kTopBit = 0x80;

StatusOr<std::optional<std::string_view>> TakePayload(std::string_view& bytes, std::size_t head,
                                                      std::uint64_t size) {
  if (size > kMaxFrameBytes) {
    return Unavailable("the server sent a frame of over {}", HumanBytes(kMaxFrameBytes));
  }
  if (bytes.size() - head < size) return std::nullopt;
  const std::string_view payload = bytes.substr(head, size);
  bytes.remove_prefix(head + size);
  return payload;
}

}  // namespace

StatusOr<std::optional<std::string_view>> TakeWatchFrame(std::string_view& bytes) {
  if (bytes.size() < 4) return std::nullopt;
  return TakePayload(bytes, 4, BigEndian(bytes.substr(0, 4)));
}

StatusOr<std::optional<WebSocketFrame>> TakeServerFrame(std::string_view& bytes) {
  if (bytes.size() < 2) return std::nullopt;
  const auto kind = static_cast<WebSocketFrame::Kind>(BigEndian(bytes.substr(0, 1)) & 0x0FU);
  std::uint64_t size = BigEndian(bytes.substr(1, 1));
  if (size >= kTopBit) return Unavailable("the server sent a masked frame");
  const std::size_t more = size == kEightBytesFollow ? 8 : size == kTwoBytesFollow ? 2 : 0;
  if (bytes.size() < 2 + more) return std::nullopt;
  if (more > 0) size = BigEndian(bytes.substr(2, more));
  ASSIGN_OR_RETURN(const auto payload, TakePayload(bytes, 2 + more, size));
  if (!payload) return std::nullopt;
  return WebSocketFrame{kind, *payload};
}

std::string ClientFrame(const WebSocketFrame& frame, std::uint32_t mask) {
  const std::uint64_t size = frame.payload.size();
  const unsigned more = size > 0xFFFF ? 8 : size >= kTwoBytesFollow ? 2 : 0;
  const std::uint64_t first = more == 8 ? kEightBytesFollow : more == 2 ? kTwoBytesFollow : size;
  std::string bytes;
  AppendBigEndian(kTopBit | static_cast<std::uint64_t>(frame.kind), 1, bytes);  // The last part.
  AppendBigEndian(kTopBit | first, 1, bytes);                                   // Masked.
  AppendBigEndian(size, more, bytes);
  AppendBigEndian(mask, 4, bytes);
  const std::size_t head = bytes.size();
  bytes += frame.payload;
  for (std::size_t i = 0; i < size; ++i) {
    bytes[head + i] = static_cast<char>(bytes[head + i] ^ bytes[head - 4 + (i % 4)]);
  }
  return bytes;
}

}  // namespace armada
