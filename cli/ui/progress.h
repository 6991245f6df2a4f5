#pragma once

// How far a wait has come, as text. No I/O, and no clock.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "core/base/time.h"

namespace armada {

struct Progress {
  Duration elapsed{};
  std::uint64_t total = 0;
  std::uint64_t ended = 0;
  std::uint64_t running = 0;
  // Of those that have ended:
  std::uint64_t failed = 0;
  std::uint64_t flaky = 0;
  std::uint64_t skipped = 0;
  std::uint64_t cancelled = 0;
  Duration mean_run_time{};
};

// Guesses how long the rest will take.
class Estimator {
 public:
  // Call it often, in order of time. Nothing while there is no ground for a guess.
  std::optional<Duration> Update(const Progress& progress);

 private:
  struct Sample {
    Duration at{};
    std::uint64_t ended = 0;
  };

  std::deque<Sample> samples_;
  Duration last_end_{};
};

// "12/20 ended, 2 running, 1 failed; 1m05s so far, about 40s left".
std::string ProgressLine(const Progress& progress, std::optional<Duration> left);

// The same beside a bar, for standard error. What matters least is left out until it fits.
std::string ProgressBar(const Progress& progress, std::optional<Duration> left, std::size_t width);

// As HumanDuration, in whole seconds, for a figure that is redrawn.
std::string WholeDuration(Duration duration);

}  // namespace armada
