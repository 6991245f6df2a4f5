#pragma once

#include <chrono>

#include "core/base/time.h"

namespace armada {

using Steady = std::chrono::steady_clock;

// Waits that double from 0.1 s to 3 s. Each is drawn out at random, so that clients drift apart.
class KubeBackoff {
 public:
  Duration Next(Duration at_least = {});
  void Reset() { step_ = {}; }

 private:
  Duration step_{};
};

}  // namespace armada
