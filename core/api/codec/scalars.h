#pragma once

// What a scalar's text means when a field asks for something other than text.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace armada {

// Holds every int64 and uint64, so that one comparison checks a range.
using WideInt = __int128;

// "", "~", "null".
bool IsYamlNull(std::string_view text);

// YAML 1.1's words: true, yes, on, y and their opposites.
std::optional<bool> ParseYamlBool(std::string_view text);

// "12", "-3", "1_000", "0x1F", "0644", "0o644", "0b11". Far past 64 bits, it saturates.
std::optional<WideInt> ParseYamlInt(std::string_view text);

// Any integer, "1.5", "1e3", ".inf", ".nan".
std::optional<double> ParseYamlFloat(std::string_view text);

struct UnixTime {
  std::int64_t seconds = 0;
  std::int32_t nanos = 0;
};

// "2026-01-02T03:04:05Z", with or without a fraction, or with an offset in place of the Z.
std::optional<UnixTime> ParseRfc3339(std::string_view text);
std::string FormatRfc3339(std::int64_t seconds);

std::optional<std::string> FromBase64(std::string_view text);
std::string ToBase64(std::string_view bytes);

}  // namespace armada
