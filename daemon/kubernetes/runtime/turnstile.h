#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <utility>

namespace armada {

// Lets a bounded number in at a time, in order of arrival. Not thread-safe.
class Turnstile {
 public:
  // Dropping it gives up the place in line.
  using Ticket = std::shared_ptr<std::function<void()>>;

  explicit Turnstile(std::size_t places) : free_(places) {}

  // `enter` is called from Admit, and must be followed by one call of Leave.
  Ticket Join(std::function<void()> enter) {
    Ticket ticket = std::make_shared<std::function<void()>>(std::move(enter));
    line_.push_back(ticket);
    return ticket;
  }

  void Leave() { ++free_; }

  void Admit() {
    while (free_ > 0 && !line_.empty()) {
      const Ticket ticket = line_.front().lock();
      line_.pop_front();
      if (!ticket) continue;
      --free_;
      (*ticket)();
    }
  }

 private:
  std::size_t free_;
  std::deque<Ticket::weak_type> line_;
};

}  // namespace armada
