#include "daemon/notify/notifier.h"

#include <utility>

namespace armada {

Subscription Notifier::Subscribe(const std::string& topic, Waker waker) {
  const std::scoped_lock lock(mutex_);
  std::list<Waker>& wakers = topics_[topic];
  const auto entry = wakers.insert(wakers.end(), std::move(waker));
  return {this, [this, topic, entry, &wakers](void*) {
            const std::scoped_lock relock(mutex_);
            wakers.erase(entry);
            if (wakers.empty()) topics_.erase(topic);
          }};
}

void Notifier::Notify(const std::string& topic) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = topics_.find(topic); found != topics_.end()) {
    for (const Waker& wake : found->second) wake();
  }
}

void Notifier::NotifyAll() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [topic, wakers] : topics_) {
    for (const Waker& wake : wakers) wake();
  }
}

}  // namespace armada
