#pragma once

#include <cstdint>
#include <optional>

#include "core/base/time.h"

namespace armada {

// What is absent sets no limit.
struct KeepLimit {
  std::optional<Duration> max_age;  // Since the end. 0 keeps nothing.
  std::optional<std::int64_t> max_bytes;
};

// What stays of jobs that have ended.
struct KeepLimits {
  KeepLimit history;  // The jobs themselves, with their outputs and git snapshots.
  KeepLimit logs;
  Duration keep_at_least{};  // What ended more lately than this is not removed for size.
  bool history_counts_logs = false;
};

struct RetentionPolicy {
  KeepLimits limits = {.history = {std::chrono::days(90), std::int64_t{5} << 30U},
                       .logs = {std::chrono::days(30), std::int64_t{10} << 30U},
                       .keep_at_least = std::chrono::days(1)};
  Duration check_interval = std::chrono::minutes(10);
};

}  // namespace armada
