#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace armada {

// Runs tasks that block, in order, on threads that it starts as they are needed. Thread-safe.
// Destruction drops the tasks that have not begun, and waits for the others.
class Workers {
 public:
  explicit Workers(std::size_t most) : most_(most) {}
  ~Workers() { Join(); }

  void Post(std::function<void()> task);
  // As destruction does. Later tasks are dropped.
  void Join();

 private:
  void Work();

  const std::size_t most_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> tasks_;
  std::size_t idle_ = 0;
  bool closed_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace armada
