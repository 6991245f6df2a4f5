#pragma once

// Why a job waits, in words. Worked out from the state as it is, so rounds keep no record.

#include <optional>
#include <string>
#include <vector>

#include "core/scheduler/round.h"

namespace armada {

// What explanations are made from. `room` is up to date with `view`.
struct Situation {
  const View& view;
  Fleet& fleet;
  Room& room;
  Room& empty;
  Memory& memory;
};

// "2 cpu and 4Gi memory".
std::string DescribeAmounts(const JobDb& db, const Resources& amounts);

// "job 01j… has reserved 8 cpu on node n1, and starts within 5m00s".
std::string DescribeReservation(const Situation& situation, const Reservation& reservation);

// "by admin: new disks".
std::string DescribeCordon(const logv1::CordonChanged& cordon);

// What keeps a queued job from having a turn at all, if anything does.
std::optional<std::string> ExplainNoTurn(const Situation& situation, JobNumber number);

// What keeps a job that has a turn out of one pool: "3 nodes lack cpu, 2 have taint gpu".
std::string ExplainPool(const Situation& situation, JobNumber job, PoolId pool);

std::string DescribePlaceInQueue(const JobDb& db, JobNumber number);

// All of these, in one line.
std::string ExplainWait(const Situation& situation, JobNumber job);

}  // namespace armada
