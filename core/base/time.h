#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace armada {

using Duration = std::chrono::microseconds;
using Time = std::chrono::sys_time<Duration>;

// Stored times are microseconds since 1970, and 0 means "not yet".
constexpr std::int64_t ToMicros(Time time) { return time.time_since_epoch().count(); }
constexpr Time FromMicros(std::int64_t micros) { return Time(Duration(micros)); }

// "90" (seconds), "1.5h", "1h30m", "250ms", "2d". At most 100 years.
StatusOr<Duration> ParseDuration(std::string_view text);

// Clamped to between 0 and 100 years, so that it can be added to a time without overflow.
Duration BoundedSeconds(std::int64_t count);

// For people, rounded: "12ms", "3.4s", "5m02s", "2h05m", "3d04h".
std::string HumanDuration(Duration duration);

}  // namespace armada
