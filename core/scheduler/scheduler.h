#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/jobdb/job_db.h"

namespace armada {

// What is true of a node only for now, and so is not in the log.
struct NodeCondition {
  bool online = false;
  Resources lent;  // Held by jobs that wait for other jobs, and free for those to use.
};

struct View {
  const JobDb& db;
  std::span<const NodeCondition> conditions;  // By NodeId.
  // Queued jobs that a running job can do nothing without. They have first call on what is lent;
  // otherwise a queue of such running jobs would all start, each on the room of the one before.
  std::span<const JobNumber> awaited;
  Time now;
};

struct Plan {
  struct Placement {
    JobNumber job;
    NodeId node;
  };

  std::vector<Placement> placements;
  bool unfinished = false;  // There may be more to place; run another round.
};

// Jobs that must be placed together: a gang, or a single job.
struct Demand {
  std::vector<const logv1::Shape*> shapes;
  std::string uniformity_label;
};

// Reads a view and proposes; the engine decides and records. No I/O, no clock.
class Scheduler {
 public:
  virtual ~Scheduler() = default;

  virtual Plan Schedule(const View& view) = 0;

  // Up to `limit` queued jobs, all of one shape, that would be placed on `node` in this order, one
  // each time a run of that shape ends there. Empty if anything else contends for the place.
  virtual std::vector<JobNumber> NextInLine(const View& view, NodeId node,
                                            std::size_t limit) const = 0;

  // Why `demand` would not fit even on empty nodes, with the fix; nothing if it would.
  virtual std::optional<std::string> WhyNever(const JobDb& db, const Demand& demand) const = 0;

  // Why a queued job has not been placed, with numbers. Not for the hot path.
  virtual std::string WhyWaiting(const View& view, JobNumber job) const = 0;
};

// Weighted dominant resource fairness between queues; priority, then age, within one.
std::unique_ptr<Scheduler> MakeFairScheduler();

}  // namespace armada
