#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "core/jobdb/records.h"
#include "core/scheduler/policy.h"

namespace armada {

class TokenBucket {
 public:
  // When it will have so many tokens, if it lacks them now.
  std::optional<Time> Lacks(const RateLimit& limit, std::size_t tokens, Time now) {
    if (!Binds(limit)) return std::nullopt;
    const std::chrono::duration<double> passed = now - std::exchange(counted_, now);
    spent_ = std::max(0.0, spent_ - (passed.count() * limit.per_second));
    constexpr double kRoundingError = 1e-9;
    const double missing = spent_ + static_cast<double>(tokens) - limit.burst;
    if (missing <= kRoundingError) return std::nullopt;
    constexpr double kLongestWaitSeconds = 86'400;
    const std::chrono::duration<double> wait(
        std::min(missing / limit.per_second, kLongestWaitSeconds));
    return now + std::chrono::ceil<Duration>(wait);
  }

  // After Lacks has said that it has them.
  void Spend(const RateLimit& limit, std::size_t tokens) {
    if (Binds(limit)) spent_ += static_cast<double>(tokens);
  }

  static bool Binds(const RateLimit& limit) {
    return std::isfinite(limit.per_second) && std::isfinite(limit.burst);
  }

  // Whether the bucket, when full, has so many.
  static bool CanHold(const RateLimit& limit, std::size_t tokens) {
    return !Binds(limit) || static_cast<double>(tokens) <= limit.burst;
  }

 private:
  double spent_ = 0;
  Time counted_;
};

struct TokenBuckets {
  TokenBucket all;
  std::vector<TokenBucket> by_queue;

  TokenBucket& Of(QueueId queue) {
    if (queue >= by_queue.size()) by_queue.resize(queue + 1);
    return by_queue[queue];
  }
};

}  // namespace armada
