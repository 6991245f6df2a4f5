#include "daemon/kubernetes/api/pacing.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "core/os/system.h"

namespace armada {

bool SleepFor(Duration time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

Duration KubeBackoff::Next(Duration at_least) {
  step_ = std::clamp<Duration>(2 * step_, std::chrono::milliseconds(100), std::chrono::seconds(3));
  const Duration wait = std::max(step_, at_least);
  return wait + (wait * static_cast<int>(RandomSeed() % 26) / 100);
}

}  // namespace armada
