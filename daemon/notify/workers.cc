#include "daemon/notify/workers.h"

#include <utility>

namespace armada {

void Workers::Post(std::function<void()> task) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return;
  tasks_.push_back(std::move(task));
  if (tasks_.size() > idle_ && threads_.size() < most_) threads_.emplace_back([this] { Work(); });
  posted_.notify_one();
}

void Workers::Join() {
  {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
  }
  posted_.notify_all();
  threads_.clear();
}

void Workers::Work() {
  for (;;) {
    std::unique_lock lock(mutex_);
    ++idle_;
    posted_.wait(lock, [&] { return closed_ || !tasks_.empty(); });
    --idle_;
    if (closed_) return;
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace armada
