#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "core/scheduler/reservations.h"
#include "core/scheduler/room.h"
#include "core/scheduler/token_buckets.h"

namespace armada {

// What the scheduler keeps from round to round that neither JobDb nor the policy gives.
struct Memory {
  TokenBuckets tokens;
  std::map<PoolId, Reserver> reservers;

  // By ShapeId, what has been found out in the pass of this number. Old marks mean nothing, so the
  // table never has to be cleared.
  struct Marks {
    std::uint32_t open = 0;
    std::uint32_t closed = 0;
  };
  std::vector<Marks> marks;
  std::uint32_t pass = 0;
};

// Takes the pools in turn, first for jobs at home and then for guests.
Plan PlanRound(const View& view, Fleet& fleet, Room& room, Memory& memory);

}  // namespace armada
