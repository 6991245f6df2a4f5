#include "daemon/rpc/gzip.h"

#include <array>
#include <memory>

#define ZLIB_CONST
#include <zlib.h>

#include "core/base/text.h"
#include "daemon/rpc/router.h"

namespace armada {

StatusOr<std::string> GunzipRequest(std::string_view bytes) {
  constexpr int kGzipOnly = 16 + MAX_WBITS;
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(bytes.data()),
                  .avail_in = static_cast<uInt>(bytes.size())};
  if (inflateInit2(&stream, kGzipOnly) != Z_OK) return Unavailable("the daemon is out of memory");
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> cleanup(&stream, inflateEnd);

  std::string request;
  std::array<char, 16384> buffer;
  int result = Z_OK;
  while (result == Z_OK) {
    stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream.avail_out = buffer.size();
    result = inflate(&stream, Z_NO_FLUSH);
    if (stream.total_out > kMaxRequestBytes) {
      return Error(StatusCode::kResourceExhausted,
                   "the request is larger than {} once decompressed; split it",
                   HumanBytes(kMaxRequestBytes));
    }
    request.append(buffer.data(), buffer.size() - stream.avail_out);
  }
  if (result == Z_STREAM_END && stream.avail_in == 0) return request;
  return InvalidArgument("the request is not one whole gzip stream; send it again");
}

}  // namespace armada
