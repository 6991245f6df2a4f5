#pragma once

#include <cstdint>
#include <string_view>

#include <zlib.h>

namespace armada {

// A store notices damage to its own structures, but not to the bytes that they hold.
inline std::int64_t Checksum(std::string_view bytes) {
  return static_cast<std::int64_t>(
      crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

}  // namespace armada
