#pragma once

// Users' text as a terminal will draw it.

#include <cstddef>
#include <string>
#include <string_view>

namespace armada {

// Printable, and also without the characters that reorder or break a line, or have no known width.
// Those become escapes such as \u202e.
std::string Displayable(std::string_view text);

// The columns that displayable text takes: two for a wide character, none for a combining one.
std::size_t DisplayWidth(std::string_view displayable);

// The displayable text, or if that is wider than `width`, its start and "...".
std::string Shorten(std::string_view displayable, std::size_t width);

// Without a program's escape sequences, but for those that set colours if `keep_colours`.
// One that is cut short or malformed stays.
std::string WithoutEscapes(std::string_view text, bool keep_colours = false);

// One line of a program's output, without its newline, made harmless. Of a line that redraws itself
// with carriage returns, as a progress bar does, the last state is left. Colours end with the line.
std::string TameLine(std::string_view line, bool keep_colours);

// Whether Paint colours what goes to `fd`.
bool ShowsColour(int fd);

// `fraction` of `width` columns, filled. In ASCII unless the user's locale is one of UTF-8.
std::string Gauge(double fraction, std::size_t width);

}  // namespace armada
