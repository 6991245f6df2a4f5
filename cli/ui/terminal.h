#pragma once

// Results go to standard output; all else to standard error.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "core/base/status.h"

namespace armada {

// Buffered until FlushOutput, or until something is written to standard error.
void Print(std::string_view text);

template <typename... Args>
void PrintLine(fmt::format_string<Args...> format, Args&&... args) {
  Print(fmt::format(format, std::forward<Args>(args)...) + '\n');
}

// Fails if any result so far could not be written.
Status FlushOutput();

void PrintRawError(std::string_view text);

// One line each, after a label. Control characters are escaped.
void Note(std::string_view message);
void Warn(std::string_view message);
void PrintError(std::string_view message);

// The columns of the terminal that `fd` is, if it is one.
std::optional<std::size_t> TerminalWidth(int fd);

enum class Colour : std::uint8_t { kNone = 0, kRed = 31, kGreen = 32, kYellow = 33, kCyan = 36 };

// Coloured only if `fd` is a terminal and NO_COLOR is not set.
std::string Paint(std::string_view text, Colour colour, int fd);

}  // namespace armada
