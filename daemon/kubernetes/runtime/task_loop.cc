#include "daemon/kubernetes/runtime/task_loop.h"

#include <utility>

namespace armada {

TaskLoop::TaskLoop() : thread_([this](const std::stop_token& stop) { Work(stop); }) {}

void TaskLoop::Post(Task task) {
  {
    const std::scoped_lock lock(mutex_);
    ready_.push_back(std::move(task));
  }
  posted_.notify_one();
}

void TaskLoop::PostAfter(Duration delay, Task task) {
  {
    const std::scoped_lock lock(mutex_);
    later_.emplace(Clock::now() + delay, std::move(task));
    timers_changed_ = true;
  }
  posted_.notify_one();
}

void TaskLoop::PostWhenThereIsRoom(Task task) {
  {
    std::unique_lock lock(mutex_);
    if (!taken_.wait(lock, stopping(), [&] { return ready_.size() < kRoom; })) return;
  }
  Post(std::move(task));
}

void TaskLoop::Stop() {
  thread_.request_stop();
  if (thread_.joinable()) thread_.join();
}

void TaskLoop::Work(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::deque<Task> batch;
    {
      std::unique_lock lock(mutex_);
      timers_changed_ = false;
      const auto has_news = [&] { return !ready_.empty() || timers_changed_; };
      if (later_.empty()) {
        posted_.wait(lock, stop, has_news);
      } else {
        posted_.wait_until(lock, stop, later_.begin()->first, has_news);
      }
      batch.swap(ready_);
      const Clock::time_point now = Clock::now();
      while (!later_.empty() && later_.begin()->first <= now) {
        batch.push_back(std::move(later_.extract(later_.begin()).mapped()));
      }
    }
    taken_.notify_all();
    for (; !batch.empty() && !stop.stop_requested(); batch.pop_front()) batch.front()();
  }
}

}  // namespace armada
