#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include <absl/container/node_hash_map.h>

namespace armada {

// Tells a waiting stream to look again. It must be quick, and must not call back into its source.
using Waker = std::function<void()>;

// Ends a subscription when the last copy goes. After that its waker is never called.
using Subscription = std::shared_ptr<void>;

// Wakes only those who wait for the thing that changed. Thread-safe; must outlive its
// subscriptions.
class Notifier {
 public:
  Subscription Subscribe(const std::string& topic, Waker waker);
  void Notify(const std::string& topic);
  void NotifyAll();

 private:
  std::mutex mutex_;
  absl::node_hash_map<std::string, std::list<Waker>> topics_;
};

}  // namespace armada
