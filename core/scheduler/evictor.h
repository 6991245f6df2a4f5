#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>

#include "core/scheduler/room.h"

namespace armada {

// What the queues hold of a pool while a round's plan is drawn up.
class RoundLedger {
 public:
  RoundLedger(const Fleet& fleet, PoolId pool)
      : fleet_(&fleet), pool_(pool), slots_(fleet.db().queues().size() * 2) {}

  // The reference lasts until the next call.
  Resources& Held(QueueId queue, bool away);
  double Cost(QueueId queue, const Resources& held, const Resources& more = {}) const {
    return fleet_->Share(pool_, held, more) * fleet_->db().queues()[queue].priority_factor;
  }

 private:
  const Fleet* fleet_;
  PoolId pool_;
  std::vector<std::uint32_t> slots_;  // One past the index into held_; 0 until first asked for.
  std::vector<Resources> held_;
};

// Chooses the runs to preempt in one pool in one round. Nothing is evicted in order to be put back:
// it looks only at the runs with the weakest claims, and only when a job finds no free room.
class Evictor {
 public:
  // The job that wants room.
  struct Claim {
    JobNumber job = 0;
    QueueId queue = 0;
    std::int32_t priority = 0;
    double cost = 0;
  };

  Evictor(const View& view, Fleet& fleet, Room& room, RoundLedger& ledger, PoolId pool);

  // Whether any job of this priority, from any of these queues, could preempt anything.
  bool HasCandidates(std::int32_t priority, std::optional<QueueId> only_queue);

  // Frees room for the search on one node, if the claim is good for that.
  std::optional<NodeId> MakeRoom(const Room::Search& search, const Claim& claim);

  // The queue has had a job placed: its cost has changed, and it is protected from now on.
  void NotePlaced(QueueId queue);

  // Takes back the choices since count() was `count`. The room is for the caller to restore.
  std::size_t count() const { return victims_.size(); }
  void Undo(std::size_t count);

  // Spares the runs that have room after all, and adds the rest to the plan.
  void Finish(Plan& plan);

 private:
  using Runs = absl::btree_map<Standing, QueueAccount::Holder>;

  struct Part {
    NodeId node = 0;
    const Resources* requests = nullptr;
  };
  using Parts = absl::InlinedVector<Part, 1>;

  // An account that has preemptible runs.
  struct Source {
    QueueId queue = 0;
    bool away = false;
    bool unprotected = false;
    const Runs* runs = nullptr;
    Runs::const_reverse_iterator weakest;  // All before it have been chosen.
    // Of the weakest run, unless `stale`. The level is above all others if there is none.
    bool stale = true;
    std::int64_t level = 0;
    double cost = 0;
  };

  // A source's place in one search.
  struct Walk {
    Plan::Preemption::Ground ground = Plan::Preemption::Ground::kAway;
    Source* source = nullptr;
    Runs::const_reverse_iterator at;
    Resources held;
    std::int64_t level = 0;
    double cost = 0;
  };

  struct Victim {
    JobNumber key = 0;  // As in its standing.
    Source* source = nullptr;
    Parts parts;
    Plan::Preemption preemption;
  };

  void FindSources();
  void Freshen(Source& source);
  static bool IsGood(const Claim& claim, const Source& source, std::int64_t level, double cost);
  bool Settle(Walk& walk, const Claim& claim) const;
  bool GoesLater(const Walk& a, const Walk& b) const;
  Victim Describe(const Walk& walk, const Claim& claim) const;
  std::int64_t* Outlook(NodeId node);
  void Choose(const Room::Search& search, NodeId node);

  const View& view_;
  Fleet& fleet_;
  Room& room_;
  RoundLedger& ledger_;
  PoolId pool_;

  bool found_ = false;
  std::vector<Source> sources_;
  std::vector<bool> placed_;  // By QueueId.
  absl::flat_hash_set<JobNumber> gone_;
  std::vector<Victim> victims_;

  // Of one search:
  std::vector<Walk> walks_;
  std::vector<Walk*> heap_;
  std::vector<Victim> passed_;
  // What nodes would have free without the runs passed, at these offsets into rows_.
  absl::flat_hash_map<NodeId, std::size_t> outlooks_;
  std::vector<std::int64_t> rows_;
};

}  // namespace armada
