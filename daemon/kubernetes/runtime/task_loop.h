#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <stop_token>
#include <thread>

#include "core/base/time.h"

namespace armada {

// Runs tasks one at a time, in order, on a thread of its own. Thread-safe.
class TaskLoop {
 public:
  using Clock = std::chrono::steady_clock;
  using Task = std::function<void()>;

  static constexpr std::size_t kRoom = 10'000;

  TaskLoop();

  void Post(Task task);
  void PostAfter(Duration delay, Task task);
  // For a source that could outrun the loop: blocks while kRoom tasks wait.
  void PostWhenThereIsRoom(Task task);

  // Waits for the task in progress. No other runs, whenever it was or will be posted.
  void Stop();
  // For a task that blocks.
  std::stop_token stopping() const { return thread_.get_stop_token(); }

 private:
  void Work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::condition_variable_any taken_;
  std::deque<Task> ready_;
  std::multimap<Clock::time_point, Task> later_;
  bool timers_changed_ = false;
  std::jthread thread_;
};

}  // namespace armada
