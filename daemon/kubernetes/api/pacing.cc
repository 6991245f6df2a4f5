#include "daemon/kubernetes/api/pacing.h"

#include <algorithm>

#include "core/os/system.h"

namespace armada {

Duration KubeBackoff::Next(Duration at_least) {
  step_ = std::clamp<Duration>(2 * step_, std::chrono::milliseconds(100), std::chrono::seconds(3));
  const Duration wait = std::max(step_, at_least);
  return wait + (wait * static_cast<int>(RandomSeed() % 26) / 100);
}

}  // namespace armada
