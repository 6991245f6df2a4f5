#include "core/api/codec/scalars.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <limits>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include "core/base/text.h"

namespace armada {
namespace {

// Removes a sign, and tells whether it was a minus.
bool TakeSign(std::string_view& text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  return negative;
}

int TakeBase(std::string_view& text) {
  if (text.size() < 2 || text[0] != '0') return 10;
  const char letter = absl::ascii_tolower(text[1]);
  if (letter == 'x' || letter == 'o' || letter == 'b') {
    text.remove_prefix(2);
    return letter == 'x' ? 16 : letter == 'o' ? 8 : 2;
  }
  return text.find_first_of("89") == std::string_view::npos ? 8 : 10;
}

// Whether `text` is `pattern` with any digit for each '0'.
bool HasShape(std::string_view text, std::string_view pattern) {
  return std::ranges::equal(text, pattern, [](char c, char wanted) {
    return wanted == '0' ? absl::ascii_isdigit(c) : absl::ascii_toupper(c) == wanted;
  });
}

int Digits(std::string_view text, std::size_t start, std::size_t count) {
  return static_cast<int>(ParseInt(text.substr(start, count)).value_or(0));
}

}  // namespace

bool IsYamlNull(std::string_view text) {
  return text.empty() || text == "~" || text == "null" || text == "Null" || text == "NULL";
}

std::optional<bool> ParseYamlBool(std::string_view text) {
  const auto is = [&](std::string_view word) { return EqualsIgnoringCase(text, word); };
  if (is("true") || is("yes") || is("on") || is("y")) return true;
  if (is("false") || is("no") || is("off") || is("n")) return false;
  return std::nullopt;
}

std::optional<WideInt> ParseYamlInt(std::string_view text) {
  constexpr WideInt kSaturated = WideInt{1} << 100U;
  const bool negative = TakeSign(text);
  const int base = TakeBase(text);
  if (text.empty() || text.starts_with('_')) return std::nullopt;
  WideInt value = 0;
  for (const char& c : text) {
    if (c == '_') continue;
    int digit = 0;
    if (std::from_chars(&c, &c + 1, digit, base).ec != std::errc()) return std::nullopt;
    value = std::min((value * base) + digit, kSaturated);
  }
  return negative ? -value : value;
}

std::optional<double> ParseYamlFloat(std::string_view text) {
  if (const std::optional<WideInt> whole = ParseYamlInt(text); whole && text.size() < 25) {
    return static_cast<double>(*whole);
  }
  if (EqualsIgnoringCase(text, ".nan")) return std::numeric_limits<double>::quiet_NaN();
  const double sign = TakeSign(text) ? -1 : 1;
  if (EqualsIgnoringCase(text, ".inf")) return sign * std::numeric_limits<double>::infinity();
  if (text.empty() || (!absl::ascii_isdigit(text[0]) && text[0] != '.')) return std::nullopt;

  std::string digits(text);
  std::erase(digits, '_');
  double value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return sign * value;
}

std::optional<UnixTime> ParseRfc3339(std::string_view text) {
  constexpr std::string_view kPattern = "0000-00-00T00:00:00";
  if (!HasShape(text.substr(0, kPattern.size()), kPattern)) return std::nullopt;
  const auto date = std::chrono::year(Digits(text, 0, 4)) / Digits(text, 5, 2) / Digits(text, 8, 2);
  const std::chrono::hours hour(Digits(text, 11, 2));
  const std::chrono::minutes minute(Digits(text, 14, 2));
  const std::chrono::seconds second(Digits(text, 17, 2));
  if (!date.ok() || hour.count() > 23 || minute.count() > 59 || second.count() > 59) {
    return std::nullopt;
  }
  std::chrono::sys_seconds time = std::chrono::sys_days(date) + hour + minute + second;
  text.remove_prefix(kPattern.size());

  std::int32_t nanos = 0;
  if (text.starts_with('.')) {
    const std::size_t end = std::min(text.size(), text.find_first_not_of("0123456789", 1));
    if (end == 1) return std::nullopt;
    nanos = Digits(std::string(text.substr(1, end - 1)) + "00000000", 0, 9);
    text.remove_prefix(end);
  }
  if (HasShape(text, "+00:00") || HasShape(text, "-00:00")) {
    const std::chrono::minutes offset((Digits(text, 1, 2) * 60) + Digits(text, 4, 2));
    time -= text[0] == '+' ? offset : -offset;
  } else if (!HasShape(text, "Z")) {
    return std::nullopt;
  }
  return UnixTime{.seconds = time.time_since_epoch().count(), .nanos = nanos};
}

std::string FormatRfc3339(std::int64_t seconds) {
  constexpr std::int64_t kYear1 = -62'135'596'800;
  constexpr std::int64_t kEndOfYear9999 = 253'402'300'799;
  const std::chrono::sys_seconds time(
      std::chrono::seconds(std::clamp(seconds, kYear1, kEndOfYear9999)));
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date(day);
  const std::chrono::hh_mm_ss clock(time - day);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     clock.hours().count(), clock.minutes().count(), clock.seconds().count());
}

std::optional<std::string> FromBase64(std::string_view text) {
  std::string bytes;
  if (!absl::Base64Unescape({text.data(), text.size()}, &bytes)) return std::nullopt;
  return bytes;
}

std::string ToBase64(std::string_view bytes) {
  return absl::Base64Escape(absl::string_view(bytes.data(), bytes.size()));
}

}  // namespace armada
