#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "core/scheduler/room.h"
#include "core/scheduler/shares.h"

namespace armada {

// Room that is kept for one job or gang as it comes free.
struct Reservation {
  JobNumber job = 0;  // For a gang, the member whose turn it has.
  QueueId queue = 0;
  std::int32_t priority = 0;
  Resources requests;
  std::map<NodeId, Resources> held;
  std::optional<Time> start;  // When the room is sure to be free, if time limits say so.
  Time granted;
  Time lapses;

  // Whether a job of this shape that starts now must leave the room alone.
  bool Binds(const Shape& shape, Time now) const {
    const bool backfills =
        start && shape.time_limit != Duration::zero() && now + shape.time_limit <= *start;
    return shape.class_priority <= priority && !backfills;
  }
};

// The shape that the job or its gang waits under, or null if it does not wait for a turn.
const Shape* WaitingShape(const JobDb& db, JobNumber job);

// Watches one pool for jobs that smaller ones keep passing, and gives one at a time a reservation.
class Reserver {
 public:
  // As a round begins: ends the reservation if its time is over, and grants one that is due.
  void Review(const View& view, Fleet& fleet, const Room& room, PoolId pool);

  // As it ends, with the least of each resource that a job placed in it requested.
  void NotePlaced(const Resources& smallest);

  void End();

  const Reservation* reservation() const { return reservation_ ? &*reservation_ : nullptr; }
  // The reservation's room, for Room::Search.
  const std::vector<const Resources*>& by_node() const { return by_node_; }

 private:
  // A queue's first job.
  struct Blocked {
    JobNumber job = 0;
    Resources requests;
    std::int32_t priority = 0;
    Time since;
    bool overtaken = false;
    int lapses = 0;
    std::optional<Time> last_granted;  // Runs older than this have outlasted a reservation.
  };

  bool StillStands(const View& view, Fleet& fleet, const Room& room, Limits& limits) const;
  void FindBlocked(const View& view, Fleet& fleet, Limits& limits, PoolId pool);
  std::optional<QueueId> NextDue(const View& view, Fleet& fleet, PoolId pool) const;
  void Grant(const View& view, Fleet& fleet, const Room& room, PoolId pool, QueueId queue);

  std::map<QueueId, Blocked> blocked_;
  std::optional<Reservation> reservation_;
  std::vector<const Resources*> by_node_;
};

}  // namespace armada
