#include "core/spec/quantity.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

#include <absl/strings/ascii.h>

#include "core/base/text.h"

namespace armada {
namespace {

struct Suffix {
  std::string_view text;
  std::int64_t power_of_10 = 0;
  int power_of_1024 = 0;
};

constexpr auto kSuffixes = std::to_array<Suffix>({
    {"", 0},
    {"Ki", 0, 1},
    {"Mi", 0, 2},
    {"Gi", 0, 3},
    {"Ti", 0, 4},
    {"Pi", 0, 5},
    {"Ei", 0, 6},
    {"k", 3},
    {"M", 6},
    {"G", 9},
    {"T", 12},
    {"P", 15},
    {"E", 18},
    {"m", -3},
    {"u", -6},
    {"n", -9},
});

std::string_view TakeDigits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

bool Take(std::string_view& text, char c) {
  if (!text.starts_with(c)) return false;
  text.remove_prefix(1);
  return true;
}

// Removes a sign, and tells whether it was a minus.
bool TakeSign(std::string_view& text) { return !Take(text, '+') && Take(text, '-'); }

std::optional<Suffix> ParseSuffix(std::string_view text) {
  const auto* const named = std::ranges::find(kSuffixes, text, &Suffix::text);
  if (named != kSuffixes.end()) return *named;
  if (!Take(text, 'e') && !Take(text, 'E')) return std::nullopt;
  const bool negative = TakeSign(text);
  const std::optional<std::int64_t> size = ParseInt(TakeDigits(text));
  if (!size || !text.empty()) return std::nullopt;
  const std::int64_t bounded = std::min<std::int64_t>(*size, std::numeric_limits<int>::max());
  return Suffix{.power_of_10 = negative ? -bounded : bounded};
}

void MultiplyBy1024(std::string& digits) {
  int carry = 0;
  for (std::size_t i = digits.size(); i-- > 0;) {
    carry += (digits[i] - '0') * 1024;
    digits[i] = static_cast<char>('0' + (carry % 10));
    carry /= 10;
  }
  if (carry > 0) digits.insert(0, std::to_string(carry));
}

// digits x 10^power, rounded up, if it fits. `digits` begins with one that is not 0.
std::optional<std::int64_t> RoundUp(std::string digits, std::int64_t power) {
  constexpr std::int64_t kMax = std::numeric_limits<std::int64_t>::max();
  const std::int64_t whole_digits = std::ssize(digits) + power;
  if (whole_digits <= 0) return 1;
  if (whole_digits > std::numeric_limits<std::int64_t>::digits10 + 1) return std::nullopt;
  const bool fraction = digits.find_first_not_of('0', whole_digits) != std::string::npos;
  digits.resize(whole_digits, '0');
  const std::optional<std::int64_t> whole = ParseInt(digits);
  if (!whole || !fraction) return whole;
  return *whole == kMax ? std::nullopt : std::optional(*whole + 1);
}

// As nearly all are: a few digits, times a whole unit. Null for any other, and if it does not fit.
std::optional<std::int64_t> WholeAmount(std::string_view digits, std::int64_t power_of_10,
                                        int power_of_1024) {
  std::optional<std::int64_t> amount = ParseInt(digits);
  if (!amount || power_of_10 < 0) return std::nullopt;
  const auto times = [&](std::int64_t factor, std::int64_t count) {
    while (count > 0 && !__builtin_mul_overflow(*amount, factor, &*amount)) --count;
    return count == 0;
  };
  return times(1024, power_of_1024) && times(10, power_of_10) ? amount : std::nullopt;
}

std::string Advice(std::string_view resource, std::string_view number, std::string_view suffix) {
  if (suffix.find_first_of("${") != std::string_view::npos) {
    return "variables are not filled in here, so render the template first";
  }
  if (resource == kCpu) return "write cores, as in 2 or 0.5, or thousandths of one, as in 250m";
  std::string unit = Lower(Trim(suffix));
  const bool bytes = unit.ends_with('b');
  if (bytes) unit.pop_back();
  if (!number.empty() && bytes && unit.empty()) return fmt::format("write {}", Excerpt(number));
  if (!number.empty() && unit.find_first_of("kmgtpe") == 0) {
    const char letter = absl::ascii_toupper(unit[0]);
    if (unit.substr(1) == "i") return fmt::format("write {}{}i", Excerpt(number), letter);
    if (unit.size() == 1) {
      return fmt::format("write {0}{1} (powers of 1000) or {0}{2}i (powers of 1024)",
                         Excerpt(number), letter == 'K' ? 'k' : letter, letter);
    }
  }
  return "write a number and, if needed, a suffix, as in 2, 1.5G or 512Mi";
}

}  // namespace

// The arithmetic is on decimal digits, so that no length of fraction loses precision.
StatusOr<std::int64_t> ParseAmount(std::string_view resource, std::string_view quantity) {
  std::string_view rest = quantity;
  const bool negative = TakeSign(rest);
  std::string digits(TakeDigits(rest));
  const std::string_view fraction = Take(rest, '.') ? TakeDigits(rest) : "";
  digits += fraction;
  const std::optional<Suffix> suffix = ParseSuffix(rest);
  // Kubernetes reads a bare "Gi" as 0, against its own grammar. It is what "${N}Gi" leaves behind.
  if (digits.empty() || !suffix) {
    const std::size_t number_size = digits.empty() ? 0 : quantity.size() - rest.size();
    return InvalidArgument("'{}' is not a quantity; {}", Excerpt(quantity),
                           Advice(resource, quantity.substr(0, number_size), rest));
  }

  digits.erase(0, digits.find_first_not_of('0'));
  if (digits.empty()) return 0;
  if (negative) return InvalidArgument("'{}' is negative; use 0 or more", Excerpt(quantity));
  const std::int64_t power =
      suffix->power_of_10 - std::ssize(fraction) + (resource == kCpu ? 3 : 0);
  if (const auto amount = WholeAmount(digits, power, suffix->power_of_1024)) return *amount;
  for (int i = 0; i < suffix->power_of_1024; ++i) MultiplyBy1024(digits);
  if (const std::optional<std::int64_t> amount = RoundUp(std::move(digits), power)) return *amount;
  return InvalidArgument("'{}' is too large to count; use less than {}", Excerpt(quantity),
                         resource == kCpu ? "9P" : "8Ei");
}

std::string FormatAmount(std::string_view resource, std::int64_t amount) {
  if (resource == kCpu) {
    return amount % 1000 == 0 ? std::to_string(amount / 1000) : fmt::format("{}m", amount);
  }
  std::string best = std::to_string(amount);
  for (const Suffix& suffix : kSuffixes) {
    if (suffix.power_of_10 < 0) continue;
    std::int64_t unit = std::int64_t{1} << (10 * suffix.power_of_1024);
    for (int i = 0; i < suffix.power_of_10; ++i) unit *= 10;
    if (amount % unit != 0) continue;
    std::string text = fmt::format("{}{}", amount / unit, suffix.text);
    if (text.size() < best.size()) best = std::move(text);
  }
  return best;
}

}  // namespace armada
