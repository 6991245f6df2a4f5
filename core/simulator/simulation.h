#pragma once

#include <cstdint>
#include <functional>

#include "core/base/status.h"
#include "core/simulator/results.h"
#include "core/simulator/scenario.h"

namespace armada {

// Either may be empty.
struct Observers {
  // In order of time, and only when the figures have changed.
  std::function<void(const Sample&)> sample;
  // After each round.
  std::function<void(Duration time, std::int64_t finished, std::int64_t jobs)> progress;
};

// Plays the scenario through the engine in virtual time. No I/O and no clock: the same scenario
// gives the same results. kInvalidArgument if some of its jobs would never finish.
StatusOr<Results> Simulate(const Scenario& scenario, const Observers& observers = {});

}  // namespace armada
