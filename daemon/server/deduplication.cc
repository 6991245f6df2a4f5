#include "daemon/server/deduplication.h"

#include <algorithm>
#include <utility>

namespace armada {

std::shared_ptr<void> Claims::Claim(std::vector<std::size_t> keys) {
  std::unique_lock lock(mutex_);
  // All at once, so that two submits can never each hold what the other waits for.
  released_.wait(lock, [&] {
    return std::ranges::none_of(keys, [&](std::size_t key) { return held_.contains(key); });
  });
  held_.insert(keys.begin(), keys.end());
  return {this, [this, keys = std::move(keys)](void*) {
            const std::scoped_lock relock(mutex_);
            for (const std::size_t key : keys) held_.erase(key);
            if (held_.empty()) held_.clear();  // Gives back the memory of a large submit.
            released_.notify_all();
          }};
}

}  // namespace armada
