#pragma once

// What each queue is due, and the most that it may hold.

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/scheduler/fleet.h"
#include "core/scheduler/scheduler.h"

namespace armada {

// What one queue's jobs of one class may hold of a pool. `queue` is null if it does not exist yet.
Fractions LimitFractions(const Policy& policy, const Queue* queue,
                         const std::string& priority_class, const std::string& pool);

// That fraction of a total, rounded down, but not for an error in the fraction's last digit.
std::int64_t PartOf(std::int64_t total, double fraction);

// The limits in one pool, as amounts. It keeps what it works out, so it lasts for one round.
class Limits {
 public:
  using Caps = std::vector<std::pair<ResourceId, std::int64_t>>;

  Limits(const Fleet& fleet, PoolId pool);

  const Caps& Of(QueueId queue, ClassId priority_class);

  // The first cap that the queue would pass with `shape`, beyond what it holds and `more`.
  const Caps::value_type* FindPassed(QueueId queue, const Shape& shape, const Resources& more = {});

 private:
  const Fleet* fleet_;
  PoolId pool_;
  bool classes_have_any_;
  std::map<std::pair<QueueId, ClassId>, Caps> caps_;
};

// Of the queues with demand in the pool, by QueueId.
std::vector<QueueShare> ComputeShares(Fleet& fleet, PoolId pool);

// Whether the queue holds too little to lose jobs to fair share.
bool IsProtected(const Fleet& fleet, const QueueShare& share);

}  // namespace armada
