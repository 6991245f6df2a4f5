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

// Watches one pool for jobs that smaller ones keep passing. One at a time gets a reservation. One
// for which its own queue holds too much has that queue's later jobs held back.
class Reserver {
 public:
  // As a round begins: ends what has had its time, and grants what is due.
  void Review(const View& view, Fleet& fleet, const Room& room, PoolId pool);

  // The job that a queue's other jobs of this class are held back for, or 0.
  JobNumber HeldBackFor(QueueId queue, ClassId priority_class) const;
  void StopHoldingBack(QueueId queue, JobNumber job);

  // As a round ends, with the least of each resource that a job placed in it requested.
  void NotePlaced(const Resources& smallest);

  void End();

  const Reservation* reservation() const { return reservation_ ? &*reservation_ : nullptr; }
  // The reservation's room, for Room::Search.
  const std::vector<const Resources*>& by_node() const { return by_node_; }
  std::optional<Time> NextLapse() const;

 private:
  // A queue's first job, or one behind only jobs that are stuck.
  struct Blocked {
    JobNumber job = 0;
    Resources requests;
    ClassId priority_class = 0;
    std::int32_t priority = 0;
    Time since;
    bool overtaken = false;
    bool stuck = false;  // It was due a reservation, but one would not have helped.
    int lapses = 0;
    std::optional<Time> holding_back;  // Since when.
    Time holding_back_until;
    std::optional<Time> lasting;  // Runs leased by then have outlasted a wait for them.

    void Lapse(Time began, Time now);
    Duration Hold(const Policy& policy) const;
  };

  class Reviewer;

  std::map<QueueId, std::vector<Blocked>> blocked_;
  std::optional<Reservation> reservation_;
  std::vector<const Resources*> by_node_;
};

}  // namespace armada
