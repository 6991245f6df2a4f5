#pragma once

// Numbers of up to eight bytes, as network protocols write them.

#include <cstdint>
#include <string>
#include <string_view>

namespace armada {

inline std::uint64_t BigEndian(std::string_view bytes) {
  std::uint64_t number = 0;
  for (const char byte : bytes) number = (number << 8U) | static_cast<unsigned char>(byte);
  return number;
}

inline void AppendBigEndian(std::uint64_t number, unsigned bytes, std::string& to) {
  while (bytes-- > 0) to += static_cast<char>(number >> (8 * bytes));
}

}  // namespace armada
