#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/jobdb/job_db.h"
#include "core/scheduler/policy.h"

namespace armada {

struct View {
  const JobDb& db;
  std::span<const std::uint8_t> online;  // By NodeId. True only for now, and so not in the log.
  // Queued jobs that a running job can do nothing without. They have first call on what is lent;
  // otherwise a queue of such running jobs would all start, each on the room of the one before.
  std::span<const JobNumber> awaited;
  // Running jobs that wait for others, and whose room is free for those to use. So they are never
  // preempted.
  std::span<const JobNumber> lenders;
  Time now;
  // Not while there are leases ahead, one of which could take the room of a run that is stopped.
  bool may_preempt = true;
  std::span<const NodeId> set_aside;  // In order. They count as not online.
  // By NodeId, what pods that are not ours hold; those past the end have none. Not logged either.
  std::span<const Resources> foreign;
  std::uint64_t foreign_version = 0;  // Changes whenever that does.
};

struct Plan {
  struct Placement {
    JobNumber job = 0;
    NodeId node = 0;
    std::optional<std::int32_t> away_priority;

    bool operator==(const Placement&) const = default;
  };

  struct Preemption {
    enum class Ground : std::uint8_t { kAway, kFairShare, kUrgency };

    JobNumber job = 0;      // With the rest of its gang, if it has one.
    JobNumber for_job = 0;  // One of the placements.
    Ground ground = Ground::kFairShare;

    bool operator==(const Preemption&) const = default;
  };

  std::vector<Placement> placements;  // In the order decided; a gang's are together.
  std::vector<Preemption> preemptions;
  bool unfinished = false;      // There may be more to place; run another round.
  std::optional<Time> wake_at;  // A round is due then, even if nothing has happened.
};

// Jobs that must be placed together: a gang, or a single job.
struct Demand {
  std::vector<const logv1::Shape*> shapes;
  std::string uniformity_label;
  std::string queue;
};

// A queue's standing in a pool. Shares are fractions of the pool's dominant resource.
struct QueueShare {
  PoolId pool = 0;
  QueueId queue = 0;
  double fair = 0;    // By weight alone.
  double capped = 0;  // With what others cannot use shared out.
  double demand = 0;
  double actual = 0;
};

// Reads a view and proposes; the engine decides and records. No I/O, no clock. It keeps indexes
// between calls, so every view must be of the same JobDb.
class Scheduler {
 public:
  virtual ~Scheduler() = default;

  virtual const Policy& policy() const = 0;
  virtual void SetPolicy(Policy policy) = 0;

  virtual Plan Schedule(const View& view) = 0;

  // Up to `limit` queued jobs, all of one shape, that would be placed on `node` in this order, one
  // each time a run of that shape ends there. Empty if anything else contends for the place.
  virtual std::vector<JobNumber> NextInLine(const View& view, NodeId node, std::size_t limit) = 0;

  // Why `demand` would not fit even on empty nodes, with the fix; nothing if it would.
  virtual std::optional<std::string> WhyNever(const JobDb& db, const Demand& demand) = 0;

  // The rest are worked out on request, and are not for the hot path.

  // Whether a job of the shape matches some node of the pool, at home or as a guest.
  virtual bool MayUse(const JobDb& db, ShapeId shape, PoolId pool) = 0;

  // Of each queue that has jobs for a pool.
  virtual std::vector<QueueShare> Shares(const View& view) = 0;

  // Why a queued job has not been placed, in one line, with numbers.
  virtual std::string WhyWaiting(const View& view, JobNumber job) = 0;

  // Lines of text for people. The job must not have ended.
  virtual std::string SchedulingReport(const View& view) = 0;
  virtual std::string QueueReport(const View& view, QueueId queue) = 0;
  virtual std::string JobReport(const View& view, JobNumber job) = 0;
};

// The scheduler that docs/scheduling.md describes.
std::unique_ptr<Scheduler> MakeFairScheduler(Policy policy = {});

}  // namespace armada
