#include "daemon/http/gzip.h"

#define ZLIB_CONST
#include <array>
#include <memory>

#include <zlib.h>

#include "core/base/text.h"

namespace armada {

StatusOr<std::string> Gunzip(std::string_view compressed, std::size_t max_bytes) {
  constexpr int kWithGzipHeader = 16;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + kWithGzipHeader) != Z_OK) {
    return Unavailable("there is no memory to decompress the body; try again");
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
          "the body is not whole gzip data; compress it with gzip, or leave out Content-Encoding");
    }
    const std::size_t size = piece.size() - stream.avail_out;
    if (text.size() + size > max_bytes) {
      return Error(StatusCode::kResourceExhausted,
                   "the body expands to more than the limit of {}; split the request",
                   HumanBytes(static_cast<std::int64_t>(max_bytes)));
    }
    text.append(piece.data(), size);
    if (result != Z_STREAM_END) continue;
    if (stream.avail_in == 0) return text;
    inflateReset(&stream);  // A gzip file may have several members.
  }
}

}  // namespace armada
