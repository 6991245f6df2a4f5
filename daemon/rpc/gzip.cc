#include "daemon/rpc/gzip.h"

#include <array>
#include <memory>

#define ZLIB_CONST
#include <zlib.h>

#include "core/base/text.h"
#include "daemon/rpc/router.h"

namespace armada {

StatusOr<std::string> GunzipRequest(std::string_view compressed) {
  constexpr int kWithGzipHeader = 16;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + kWithGzipHeader) != Z_OK) {
    return Unavailable("there is no memory to decompress the request; try again");
  }
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> cleanup(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<const Bytef*>(compressed.data());
  stream.avail_in = static_cast<uInt>(compressed.size());

  std::string text;
  std::array<char, 1U << 15U> piece{};
  while (true) {
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    const int result = inflate(&stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END) {
      return InvalidArgument(
          "the request is not whole gzip data; compress it again, or send it uncompressed");
    }
    const std::size_t size = piece.size() - stream.avail_out;
    if (text.size() + size > kMaxRequestBytes) {
      return Error(StatusCode::kResourceExhausted,
                   "the request expands to more than the limit of {}; split it",
                   HumanBytes(kMaxRequestBytes));
    }
    text.append(piece.data(), size);
    if (result != Z_STREAM_END) continue;
    if (stream.avail_in == 0) return text;
    inflateReset(&stream);  // A gzip file may have several members.
  }
}

}  // namespace armada
