#include "daemon/blobs/key_locks.h"

namespace armada {

KeyLocks::Lock KeyLocks::Take(const std::string& key) {
  std::unique_lock lock(mutex_);
  released_.wait(lock, [&] { return !held_.contains(key); });
  return {this, [this, place = held_.insert(key).first](void*) {
            const std::scoped_lock relock(mutex_);
            held_.erase(place);
            released_.notify_all();
          }};
}

}  // namespace armada
