#include "cli/ui/display.h"

#include <algorithm>
#include <clocale>
#include <cwchar>

#include "cli/ui/terminal.h"
#include "core/api/codec/unicode.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

constexpr char kEscape = '\x1b';
constexpr std::string_view kEllipsis = "...";
constexpr std::size_t kTabStop = 8;

bool IsAscii(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return static_cast<unsigned char>(c) < 0x80; });
}

// Negative if it has none. The C library's tables serve whatever the user's locale is.
int WidthOf(char32_t character) {
  if (character < 0x80) return 1;
  static const auto kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (kUtf8 == nullptr) return 1;
  const auto before = uselocale(kUtf8);
  const int width = wcwidth(static_cast<wchar_t>(character));
  uselocale(before);
  return width;
}

// The separators of lines and paragraphs, and the controls of right-to-left text.
bool Rearranges(char32_t character) {
  return (character >= 0x2028 && character <= 0x202E) ||
         (character >= 0x2066 && character <= 0x2069);
}

// The length of the whole escape sequence (ECMA-48) that begins `text`, or 0.
std::size_t EscapeLength(std::string_view text) {
  std::size_t at = 1;
  const auto within = [&](char low, char high) {
    return at < text.size() && text[at] >= low && text[at] <= high;
  };
  if (text.starts_with("\x1b[")) {
    for (at = 2; within(' ', '?');) ++at;
    return within('@', '~') ? at + 1 : 0;
  }
  if (text.starts_with("\x1b]")) {
    at = text.find_first_of("\a\x1b\n", 2);
    if (at == std::string_view::npos) return 0;
    return text[at] == '\a' ? at + 1 : text.substr(at).starts_with("\x1b\\") ? at + 2 : 0;
  }
  while (within(' ', '/')) ++at;
  return within('0', '~') ? at + 1 : 0;
}

bool SetsColours(std::string_view sequence) {
  return sequence.starts_with("\x1b[") && sequence.ends_with('m') &&
         sequence.find_first_not_of("0123456789;:", 2) == sequence.size() - 1;
}

bool LocaleIsUtf8() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string value = Lower(GetEnv(name));
    if (!value.empty()) return value.find("utf") != std::string::npos;
  }
  return false;
}

}  // namespace

std::string Displayable(std::string_view text) {
  std::string printable = Printable(text);
  if (IsAscii(printable)) return printable;
  std::string out;
  for (std::string_view rest = printable; !rest.empty();) {
    const std::string_view before = rest;
    const char32_t character = TakeCharacter(rest).code;
    const auto number = static_cast<std::uint32_t>(character);
    if (WidthOf(character) >= 0 && !Rearranges(character)) {
      out += before.substr(0, before.size() - rest.size());
    } else {
      out += number > 0xFFFF ? fmt::format("\\U{:08x}", number) : fmt::format("\\u{:04x}", number);
    }
  }
  return out;
}

std::size_t DisplayWidth(std::string_view displayable) {
  if (IsAscii(displayable)) return displayable.size();
  std::size_t width = 0;
  while (!displayable.empty()) width += std::max(WidthOf(TakeCharacter(displayable).code), 0);
  return width;
}

std::string Shorten(std::string_view displayable, std::size_t width) {
  if (DisplayWidth(displayable) <= width) return std::string(displayable);
  const std::string_view mark = kEllipsis.substr(0, width);
  std::size_t kept = 0;
  std::size_t used = mark.size();
  for (std::string_view rest = displayable; !rest.empty();) {
    used += std::max(WidthOf(TakeCharacter(rest).code), 0);
    if (used > width) break;
    kept = displayable.size() - rest.size();
  }
  return std::string(displayable.substr(0, kept)).append(mark);
}

std::string WithoutEscapes(std::string_view text, bool keep_colours) {
  std::string out;
  for (std::size_t at = text.find(kEscape); at != std::string_view::npos; at = text.find(kEscape)) {
    out += text.substr(0, at);
    text.remove_prefix(at);
    const std::size_t length = EscapeLength(text);
    const std::string_view sequence = text.substr(0, std::max<std::size_t>(length, 1));
    if (length == 0 || (keep_colours && SetsColours(sequence))) out += sequence;
    text.remove_prefix(sequence.size());
  }
  return out.append(text);
}

std::string TameLine(std::string_view line, bool keep_colours) {
  // A state that is only an order to erase the line does not count.
  std::string_view last;
  for (const std::string_view state : Split(line, '\r')) {
    if (last.empty() || !WithoutEscapes(state).empty()) last = state;
  }
  const std::string text = WithoutEscapes(last, keep_colours);

  std::string out;
  std::size_t column = 0;
  bool coloured = false;
  for (std::string_view rest = text; !rest.empty();) {
    std::size_t length = rest.front() == kEscape && keep_colours ? EscapeLength(rest) : 0;
    if (length > 0 && SetsColours(rest.substr(0, length))) {
      out += rest.substr(0, length);
      coloured = true;
    } else {
      length = rest.front() == '\t' ? 1 : std::min(rest.find_first_of("\t\x1b", 1), rest.size());
      const std::string piece = rest.front() == '\t'
                                    ? std::string(kTabStop - (column % kTabStop), ' ')
                                    : Displayable(rest.substr(0, length));
      column += DisplayWidth(piece);
      out += piece;
    }
    rest.remove_prefix(length);
  }
  return coloured ? out + "\x1b[0m" : out;
}

bool ShowsColour(int fd) { return !Paint("", Colour::kRed, fd).empty(); }

std::string Gauge(double fraction, std::size_t width) {
  const bool blocks = LocaleIsUtf8();
  const auto filled =
      static_cast<std::size_t>(std::clamp(fraction, 0.0, 1.0) * static_cast<double>(width));
  std::string gauge;
  for (std::size_t i = 0; i < width; ++i) {
    gauge += i < filled ? (blocks ? "\u2588" : "#") : (blocks ? "\u2591" : "-");
  }
  return gauge;
}

}  // namespace armada
