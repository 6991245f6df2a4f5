#pragma once

#include <string>
#include <string_view>

#include "core/api/codec/diagnostics.h"
#include "core/base/status.h"

namespace armada {

// A file's bytes as valid UTF-8 whose lines end in \n and begin with no byte-order mark.
// Reads UTF-8, and UTF-16 of either byte order with or without a mark.
StatusOr<std::string> NormalizeText(std::string bytes, const Diagnostics& diagnostics);

void AppendUtf8(char32_t code_point, std::string& out);

struct Character {
  char32_t code = 0;
  std::string_view bytes;
};

// Takes the first off `text`, which must not be empty. A byte that is not UTF-8 gives U+FFFD.
Character TakeCharacter(std::string_view& text);

constexpr bool IsHighSurrogate(char32_t unit) { return unit >= 0xD800 && unit < 0xDC00; }
constexpr bool IsLowSurrogate(char32_t unit) { return unit >= 0xDC00 && unit < 0xE000; }
constexpr char32_t JoinSurrogates(char32_t high, char32_t low) {
  return 0x10000 + ((high - 0xD800) << 10U) + (low - 0xDC00);
}

}  // namespace armada
