#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <random>

#include "core/base/time.h"

namespace armada::faults {

// All that is arbitrary in one world: its choices and its clocks.
class Dice {
 public:
  explicit Dice(std::uint32_t seed) : random_(seed) {}

  int Below(std::size_t bound) { return static_cast<int>(random_() % bound); }
  bool OneIn(std::size_t odds) { return Below(odds) == 0; }
  auto AnyOf(auto& range) { return std::next(range.begin(), Below(range.size())); }

  std::chrono::steady_clock::time_point steady() const { return steady_; }
  Time wall() const { return wall_; }
  void Pass(Duration time) {
    steady_ += time;
    wall_ += time;
  }
  void SetWallClockBy(Duration change) { wall_ += change; }

 private:
  std::mt19937 random_;
  std::chrono::steady_clock::time_point steady_{std::chrono::hours(1)};
  Time wall_ = FromMicros(1'700'000'000'000'000);
};

}  // namespace armada::faults
