#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace armada {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// ASCII only.
std::string Lower(std::string_view text);
bool EqualsIgnoringCase(std::string_view a, std::string_view b);

// What all spellings of one key have in common: lower case, with no underscores.
std::string Folded(std::string_view key);

std::string_view Trim(std::string_view text);

// Empty pieces are kept. The pieces point into `text`.
std::vector<std::string_view> Split(std::string_view text, char separator);
std::string Join(std::span<const std::string> pieces, std::string_view separator);

// The whole of `text` as a decimal integer.
std::optional<std::int64_t> ParseInt(std::string_view text);

// "1 job", "2 jobs".
std::string Count(std::uint64_t count, std::string_view noun);

// For people, rounded: "512B", "1.5Mi", "23Gi".
std::string HumanBytes(std::int64_t bytes);

// The candidate that `word` is most likely a slip for, if any is close.
std::optional<std::string> Closest(std::string_view word, std::span<const std::string> candidates);

bool IsUtf8(std::string_view text);

// Whether it begins SCHEME://, and so is no path.
bool HasScheme(std::string_view place);

// Valid UTF-8 on one line that cannot steer a terminal: control characters and stray bytes
// become escapes such as \n and \x1b.
std::string Printable(std::string_view text);

// Printable, and cut to about `limit` bytes: for quoting input in a message.
std::string Excerpt(std::string_view text, std::size_t limit = 60);

// `word` as it would be typed in a shell.
std::string ShellQuote(std::string_view word);

}  // namespace armada
