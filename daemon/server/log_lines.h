#pragma once

// A container's marked output, as lines with times.

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include <absl/functional/function_ref.h>

#include "daemon/server/log_marks.h"

namespace armada {

struct LineQuery {
  std::uint32_t first_attempt = 1;
  std::uint32_t last_attempt = 1;
  std::array<bool, 2> streams = {true, true};
  std::int64_t since_ns = 0;          // A line of this very time counts.
  std::optional<std::uint64_t> tail;  // Only so many of the last lines.
};

// Visits lines in order of time, each without its newline, until `visit` returns false. A line over
// kWholeLineBytes may come as several, of about twice that at most. kOutOfRange if the tail is too
// long to find.
Status VisitLines(const LogMarks& marks, const LineQuery& query,
                  absl::FunctionRef<bool(std::int64_t time_ns, std::string_view line)> visit);

}  // namespace armada
