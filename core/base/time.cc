#include "core/base/time.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "core/base/text.h"

namespace armada {

StatusOr<Duration> ParseDuration(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, double>, 5> kUnits = {
      {{"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}}};
  constexpr double kMaxSeconds = 100 * 365 * 86400.0;
  Status malformed = InvalidArgument(
      "'{}' is not a duration; write a number and a unit, such as 90s, 20m or 1h30m",
      Excerpt(text));

  double seconds = 0;
  std::string_view rest = text;
  do {
    double number = 0;
    const char* end = rest.data() + rest.size();
    const auto [stop, error] =
        std::from_chars(rest.data(), rest.data() + rest.size(), number, std::chars_format::fixed);
    if (error != std::errc() || !std::isfinite(number) || std::signbit(number)) return malformed;
    const bool first = rest.size() == text.size();
    rest = {stop, end};
    if (first && rest.empty()) {
      seconds = number;
      break;
    }
    const auto* unit =
        std::ranges::find_if(kUnits, [&](const auto& u) { return rest.starts_with(u.first); });
    if (unit == kUnits.end()) return malformed;
    rest.remove_prefix(unit->first.size());
    seconds += number * unit->second;
  } while (!rest.empty());

  if (seconds > kMaxSeconds) return InvalidArgument("'{}' is over 100 years", Excerpt(text));
  return Duration(std::llround(seconds * 1e6));
}

Duration BoundedSeconds(std::int64_t count) {
  constexpr std::int64_t kCentury = std::int64_t{100} * 365 * 24 * 3600;
  return std::chrono::seconds(std::clamp<std::int64_t>(count, 0, kCentury));
}

std::string HumanDuration(Duration duration) {
  const std::int64_t ms = std::max<std::int64_t>(duration.count(), 0) / 1000;
  const std::int64_t s = ms / 1000;
  if (s < 1) return fmt::format("{}ms", ms);
  if (s < 60)
    return ms % 1000 < 100 ? fmt::format("{}s", s) : fmt::format("{}.{}s", s, ms / 100 % 10);
  if (s < 3600) return fmt::format("{}m{:02}s", s / 60, s % 60);
  if (s < 86400) return fmt::format("{}h{:02}m", s / 3600, s / 60 % 60);
  return fmt::format("{}d{:02}h", s / 86400, s / 3600 % 24);
}

}  // namespace armada
