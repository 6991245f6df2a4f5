#include "core/api/codec/unicode.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <string_view>

#include "core/base/text.h"

namespace armada {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kBinary = "this is binary data, not text; expected YAML or JSON";

int LastLine(std::string_view text) { return 1 + static_cast<int>(std::ranges::count(text, '\n')); }

// Without a mark, the first character decides: YAML and JSON begin with ASCII.
std::optional<std::endian> Utf16Order(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE")) return std::endian::little;
  if (bytes.starts_with("\xFE\xFF")) return std::endian::big;
  if (bytes.size() < 2 || (bytes[0] == 0) == (bytes[1] == 0)) return std::nullopt;
  return bytes[0] == 0 ? std::endian::big : std::endian::little;
}

StatusOr<std::string> FromUtf16(std::string_view bytes, std::endian order,
                                const Diagnostics& diagnostics) {
  const auto unit_at = [&](std::size_t i) -> char32_t {
    const auto first = static_cast<unsigned char>(bytes[i]);
    const auto second = static_cast<unsigned char>(bytes[i + 1]);
    return order == std::endian::big ? first * 256U + second : second * 256U + first;
  };
  std::string text;
  text.reserve(bytes.size() / 2);
  std::size_t i = 0;
  for (; i + 1 < bytes.size(); i += 2) {
    char32_t unit = unit_at(i);
    if (IsHighSurrogate(unit) && i + 3 < bytes.size() && IsLowSurrogate(unit_at(i + 2))) {
      i += 2;
      unit = JoinSurrogates(unit, unit_at(i));
    } else if (IsHighSurrogate(unit) || IsLowSurrogate(unit)) {
      break;
    }
    AppendUtf8(unit, text);
  }
  if (i == bytes.size()) return text;
  return diagnostics.Error(LastLine(text),
                           "the file begins as UTF-16, but is damaged here; save it as UTF-8");
}

// Marks are dropped from every line, since `cat a b` leaves b's in the middle.
void NormalizeLines(std::string& text) {
  if (text.find('\r') == std::string::npos && text.find(kByteOrderMark) == std::string::npos) {
    return;
  }
  std::size_t kept = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const std::string_view rest = std::string_view(text).substr(i);
    if (rest.starts_with(kByteOrderMark) && (kept == 0 || text[kept - 1] == '\n')) {
      i += kByteOrderMark.size() - 1;
    } else if (!rest.starts_with("\r\n")) {
      text[kept++] = text[i] == '\r' ? '\n' : text[i];
    }
  }
  text.resize(kept);
}

Status CheckIsText(std::string_view text, const Diagnostics& diagnostics) {
  if (const std::size_t nul = text.find('\0'); nul != std::string_view::npos) {
    return diagnostics.Error(LastLine(text.substr(0, nul)), kBinary);
  }
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; })) return OkStatus();
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    if (!IsUtf8(line)) {
      return diagnostics.Error(number,
                               fmt::format("'{}' is not UTF-8; save the file as UTF-8, or convert "
                                           "it, as with `iconv -f WINDOWS-1252 -t UTF-8`",
                                           Excerpt(Trim(line))));
    }
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
  return OkStatus();
}

}  // namespace

StatusOr<std::string> NormalizeText(std::string bytes, const Diagnostics& diagnostics) {
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv)) {
    return diagnostics.Error(1, "the file is in UTF-32; save it as UTF-8");
  }
  if (const std::optional<std::endian> order = Utf16Order(bytes)) {
    ASSIGN_OR_RETURN(bytes, FromUtf16(bytes, *order, diagnostics));
  }
  NormalizeLines(bytes);
  RETURN_IF_ERROR(CheckIsText(bytes, diagnostics));
  return bytes;
}

void AppendUtf8(char32_t code_point, std::string& out) {
  if (code_point < 0x80) {
    out += static_cast<char>(code_point);
    return;
  }
  const unsigned trailing = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  out += static_cast<char>((0xFF80U >> trailing) | (code_point >> (6 * trailing)));
  for (unsigned i = trailing; i-- > 0;) {
    out += static_cast<char>(0x80U | ((code_point >> (6 * i)) & 0x3FU));
  }
}

Character TakeCharacter(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const std::size_t length = lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  const std::string_view bytes = text.substr(0, length);
  if (length > 1 && !IsUtf8(bytes)) {
    text.remove_prefix(1);
    return {.code = U'\uFFFD', .bytes = "\uFFFD"};
  }
  char32_t code = length == 1 ? lead : lead & (0x7FU >> length);
  for (const char c : bytes.substr(1)) code = (code << 6U) | (static_cast<unsigned>(c) & 0x3FU);
  text.remove_prefix(length);
  return {.code = code, .bytes = bytes};
}

}  // namespace armada
