#include "core/scheduler/round.h"

#include <algorithm>
#include <bit>
#include <utility>

#include <absl/container/flat_hash_set.h>

#include "core/scheduler/failures.h"
#include "core/scheduler/placer.h"

namespace armada {
namespace {

constexpr std::size_t kMostMissesUnasked = 1024;

// What the passes of one round share.
struct Round {
  const View& view;
  Fleet& fleet;
  Room& room;
  Memory& memory;
  Plan plan;
  absl::flat_hash_set<JobNumber> placed;  // Before this pass, or out of turn in it.
  std::vector<Resources> added;           // By PoolId.
  bool over = false;

  void WakeBy(Time time) { plan.wake_at = std::min(plan.wake_at.value_or(time), time); }
};

// One queue's progress through a pass.
struct Contender {
  QueueId id = 0;
  const Queue* queue = nullptr;
  WaitingJobs::Cursor cursor;
  double cost = 0;                      // With the job that it offers.
  std::vector<Resources> added;         // By ClassId.
  absl::flat_hash_set<ShapeId> barred;  // By its limits.
};

bool GoesLater(const Contender* a, const Contender* b) {
  const std::int32_t of_a = a->cursor.turn().class_priority;
  const std::int32_t of_b = b->cursor.turn().class_priority;
  if (of_a != of_b) return of_a < of_b;
  return a->cost != b->cost ? a->cost > b->cost : a->queue->name > b->queue->name;
}

// Fills one pool, with jobs that are at home there or with guests.
class Pass {
 public:
  Pass(Round& round, PoolId pool, bool guests)
      : round_(round),
        db_(round.view.db),
        fleet_(round.fleet),
        pool_(pool),
        guests_(guests),
        reserver_(round.memory.reservers[pool]),
        ledger_(fleet_, pool),
        limits_(fleet_, pool),
        evictor_(round.view, fleet_, round.room, ledger_, pool) {
    Memory& memory = round.memory;
    if (++memory.pass == 0 || memory.marks.size() > 2 * db_.shapes().size()) {
      memory.marks = std::vector<Memory::Marks>();
      memory.pass = 1;
    }
    memory.marks.resize(std::max(memory.marks.size(), db_.shapes().size()));
  }

  void Run() {
    if (!guests_) reserver_.Review(round_.view, fleet_, round_.room, pool_);
    if (const Reservation* reserved = reserver_.reservation();
        reserved != nullptr && round_.placed.contains(reserved->job)) {
      reserver_.End();
    }
    for (const JobNumber lender : round_.view.lenders) {
      // Or its queue would pay twice, for it and for the job on its room.
      const armada::Run& run = db_.runs().at(lender);
      const Job& job = db_.jobs().at(lender);
      if (run.pool == pool_) ledger_.Held(job.queue, run.away) -= db_.shape(job.shape).requests;
    }
    QueueId id = 0;
    for (const Queue& queue : db_.queues()) {
      if (!queue.cordoned && !queue.waiting.empty()) {
        contenders_.push_back({id, &queue, WaitingJobs::Cursor(queue.waiting)});
      }
      ++id;
    }
    if (contenders_.empty() || IsHopeless()) return;
    for (Contender& contender : contenders_) {
      if (Advance(contender)) heap_.push_back(&contender);
    }
    std::ranges::make_heap(heap_, GoesLater);

    bool reserved_untried = !guests_ && reserver_.reservation() != nullptr;
    while (!heap_.empty() && !stopped_ && !round_.over) {
      if (reserved_untried &&
          heap_.front()->cursor.turn().class_priority <= reserver_.reservation()->priority) {
        reserved_untried = false;
        TryReserved();
      } else {
        Step();
        reserved_untried = reserved_untried && reserver_.reservation() != nullptr;
      }
    }
    evictor_.Finish(round_.plan);
    if (!guests_ && smallest_placed_) reserver_.NotePlaced(*smallest_placed_);
  }

 private:
  enum class Result : std::uint8_t { kPlaced, kNoRoom, kOverLimit, kNoTokens };

  void Step() {
    std::ranges::pop_heap(heap_, GoesLater);
    Contender& contender = *heap_.back();
    const ShapeId shape = contender.cursor.shape();
    const JobNumber job = contender.cursor.turn().job;
    const std::size_t victims = evictor_.count();
    bool sits_out = false;
    if (!IsClosed(shape) && !round_.placed.contains(job)) {
      switch (Try(contender, job, db_.shape(shape), /*may_preempt=*/!guests_)) {
        case Result::kPlaced:
          break;
        case Result::kNoRoom:
          round_.memory.marks[shape].closed = round_.memory.pass;
          // Asked ever more seldom, so that asking never costs more than it saves.
          ++misses_;
          if (std::has_single_bit(misses_) || misses_ % kMostMissesUnasked == 0) {
            stopped_ = stopped_ || IsHopeless();
          }
          break;
        case Result::kOverLimit:
          contender.barred.insert(shape);
          break;
        case Result::kNoTokens:
          sits_out = true;
          break;
      }
    }
    if (!sits_out && Advance(contender)) {
      std::ranges::push_heap(heap_, GoesLater);
    } else {
      heap_.pop_back();
    }
    if (evictor_.count() != victims) Reprice();
  }

  void TryReserved() {
    const JobNumber job = reserver_.reservation()->job;
    Contender& contender =
        *std::ranges::find(contenders_, reserver_.reservation()->queue, &Contender::id);
    if (Try(contender, job, *WaitingShape(db_, job), /*may_preempt=*/false) != Result::kPlaced) {
      return;
    }
    const JobNumber gang = db_.jobs().at(job).gang;
    round_.placed.insert(gang != 0 ? db_.gang(gang).turn->job : job);
    Reprice();
  }

  // Whether no job of any shape could be placed. It spares a full pool a look at every shape.
  bool IsHopeless() {
    const std::deque<Selection>& selections = db_.shapes().selections();
    if (selections.size() > kMostMissesUnasked) return false;
    for (SelectionId id = 0; id < selections.size(); ++id) {
      if (selections[id].shapes == 0) continue;
      const Resources smallest = selections[id].SmallestRequest();
      const NodeSet* nodes = guests_ ? nullptr : &fleet_.ReachOf(id).home;
      if (round_.room.Find({pool_, smallest.amounts(), nodes})) return false;
    }
    if (guests_) return true;
    if (!top_priority_) {
      for (const Contender& contender : contenders_) {
        const std::int32_t own = contender.queue->waiting.heads().begin()->first.class_priority;
        top_priority_ = std::max(top_priority_.value_or(own), own);
      }
    }
    return !evictor_.HasCandidates(*top_priority_, contenders_.size() == 1
                                                       ? std::optional(contenders_.front().id)
                                                       : std::nullopt);
  }

  bool IsClosed(ShapeId id) {
    Memory::Marks& marks = round_.memory.marks[id];
    const std::uint32_t pass = round_.memory.pass;
    if (marks.closed != pass && marks.open != pass) {
      (MayEnter(db_.shape(id)) ? marks.open : marks.closed) = pass;
    }
    return marks.closed == pass;
  }

  bool MayEnter(const Shape& shape) {
    if (!guests_) return fleet_.IsHome(shape, pool_);
    const auto may_visit = [&](const Shape& job) {
      return std::ranges::any_of(fleet_.ReachOf(job.selection).guest, [&](const Reach::Guest& way) {
        return static_cast<bool>(way.nodes.pools[pool_]);
      });
    };
    if (shape.members.empty()) return may_visit(shape);
    return std::ranges::all_of(shape.members, [&](ShapeId id) { return may_visit(db_.shape(id)); });
  }

  // Moves to the queue's next offer, and prices it. False if it has none left.
  bool Advance(Contender& contender) {
    const auto closed = [&](ShapeId shape) {
      return IsClosed(shape) || (!contender.barred.empty() && contender.barred.contains(shape));
    };
    while (contender.cursor.Next(closed)) {
      if (!round_.placed.empty() && round_.placed.contains(contender.cursor.turn().job)) continue;
      Price(contender);
      return true;
    }
    return false;
  }

  void Price(Contender& contender) {
    contender.cost = ledger_.Cost(contender.id, ledger_.Held(contender.id, guests_),
                                  db_.shape(contender.cursor.shape()).requests);
  }

  void Reprice() {
    for (Contender* contender : heap_) Price(*contender);
    std::ranges::make_heap(heap_, GoesLater);
  }

  Result Try(Contender& contender, JobNumber job, const Shape& shape, bool may_preempt) {
    const Policy& policy = fleet_.policy();
    const auto count = static_cast<std::size_t>(shape.requests[kPodsId]);
    if (contender.added.size() <= shape.priority_class) {
      contender.added.resize(shape.priority_class + 1);
    }
    Resources& added = contender.added[shape.priority_class];
    if ((!guests_ && limits_.FindPassed(contender.id, shape, added) != nullptr) ||
        !TokenBucket::CanHold(policy.rate, count) ||
        !TokenBucket::CanHold(policy.rate_per_queue, count)) {
      return Result::kOverLimit;
    }
    const JobNumber first = guests_ ? 0 : reserver_.HeldBackFor(contender.id, shape.priority_class);
    if (first != 0 && first != job && !round_.placed.contains(first)) return Result::kOverLimit;
    if (!HasTokens(contender.id, count)) return Result::kNoTokens;

    const Reservation* reserved = reserver_.reservation();
    const bool own = reserved != nullptr && IsReserved(*reserved, job);
    const bool bound = reserved != nullptr && !own && reserved->Binds(shape, round_.view.now);
    if (!HasFloating(shape, bound ? reserved : nullptr)) return Result::kNoRoom;
    const Failures::Attempt attempt{&shape, contender.cost, bound};
    if (failures_.Foretell(attempt)) return Result::kNoRoom;
    const std::size_t victims = evictor_.count();
    if (!Seat(job, shape,
              {.pool = pool_,
               .reserved = bound ? &reserver_.by_node() : nullptr,
               .evictor = may_preempt ? &evictor_ : nullptr,
               .claim = {job, contender.id, shape.class_priority, contender.cost}})) {
      if (may_preempt || guests_) failures_.Add(attempt);
      return Result::kNoRoom;
    }

    if (evictor_.count() != victims) failures_.NoteEviction(shape.class_priority, contender.cost);
    if (first != 0) reserver_.StopHoldingBack(contender.id, first);
    if (own) {
      reserver_.End();
      failures_ = {};
    }
    round_.memory.tokens.all.Spend(policy.rate, count);
    round_.memory.tokens.Of(contender.id).Spend(policy.rate_per_queue, count);
    evictor_.NotePlaced(contender.id);
    added += shape.requests;
    ledger_.Held(contender.id, guests_) += shape.requests;
    Count(shape);
    return Result::kPlaced;
  }

  bool IsReserved(const Reservation& reserved, JobNumber job) const {
    if (job == reserved.job) return true;
    if (reserved.requests[kPodsId] == 1) return false;
    return db_.jobs().at(job).gang == db_.jobs().at(reserved.job).gang;
  }

  bool HasTokens(QueueId queue, std::size_t count) {
    TokenBuckets& tokens = round_.memory.tokens;
    const Time now = round_.view.now;
    std::optional<Time> ready = tokens.Of(queue).Lacks(fleet_.policy().rate_per_queue, count, now);
    if (!ready) {
      ready = tokens.all.Lacks(fleet_.policy().rate, count, now);
      stopped_ = ready.has_value();
    }
    if (ready) round_.WakeBy(*ready);
    return !ready;
  }

  bool HasFloating(const Shape& shape, const Reservation* reserved) const {
    return std::ranges::all_of(fleet_.floating(), [&](ResourceId id) {
      const std::int64_t taken = db_.pools()[pool_].allocated[id] + round_.added[pool_][id] +
                                 (reserved != nullptr ? reserved->requests[id] : 0);
      return shape.requests[id] == 0 || taken + shape.requests[id] <= fleet_.total(pool_)[id];
    });
  }

  // Finds nodes for the job or its gang, and adds it to the plan.
  bool Seat(JobNumber job, const Shape& shape, Terms terms) {
    Party party = Party::Of(fleet_, job, shape);
    std::optional<std::int32_t> away_priority;
    if (guests_) {
      for (std::size_t way = 0; way < party.GuestWays() && !away_priority; ++way) {
        terms.guest_way = way;
        if (Place(fleet_, round_.room, terms, party)) {
          away_priority = party.members.front().reach->guest[way].priority;
        }
      }
      if (!away_priority) return false;
    } else if (!Place(fleet_, round_.room, terms, party)) {
      return false;
    }
    for (const Party::Member& member : party.members) {
      round_.plan.placements.push_back({member.job, member.node, away_priority});
    }
    return true;
  }

  // Notes a placement, and stops when the round has made enough of them.
  void Count(const Shape& shape) {
    if (!smallest_placed_) smallest_placed_ = shape.requests;
    for (ResourceId id = 0; id < smallest_placed_->size(); ++id) {
      smallest_placed_->Set(id, std::min((*smallest_placed_)[id], shape.requests[id]));
    }

    Resources& added = round_.added[pool_] += shape.requests;
    const auto& own = fleet_.policy_of(pool_).most_per_round;
    for (const auto& [name, fraction] : own ? *own : fleet_.policy().most_per_round) {
      const std::optional<ResourceId> id = fleet_.FindResource(name);
      if (id && fraction < 1 && added[*id] > PartOf(fleet_.total(pool_)[*id], fraction)) {
        stopped_ = round_.plan.unfinished = true;
      }
    }
    if (round_.plan.placements.size() >= fleet_.policy().placements_per_round) {
      round_.over = round_.plan.unfinished = true;
    }
  }

  Round& round_;
  const JobDb& db_;
  Fleet& fleet_;
  const PoolId pool_;
  const bool guests_;
  Reserver& reserver_;
  RoundLedger ledger_;
  Limits limits_;
  Evictor evictor_;
  Failures failures_;

  std::vector<Contender> contenders_;
  std::vector<Contender*> heap_;
  std::optional<std::int32_t> top_priority_;
  std::optional<Resources> smallest_placed_;
  std::size_t misses_ = 0;
  bool stopped_ = false;
};

}  // namespace

Plan PlanRound(const View& view, Fleet& fleet, Room& room, Memory& memory) {
  Round round{view, fleet, room, memory};
  round.added.resize(view.db.pools().size());
  std::size_t noted = 0;
  for (const bool guests : {false, true}) {
    if (guests && (!fleet.has_guests() || round.plan.unfinished)) break;
    for (const PoolId pool : fleet.pools()) {
      if (round.over) break;
      for (; noted < round.plan.placements.size(); ++noted) {
        round.placed.insert(round.plan.placements[noted].job);
      }
      Pass(round, pool, guests).Run();
    }
  }
  for (const PoolId pool : fleet.pools()) {
    if (const std::optional<Time> lapse = memory.reservers[pool].NextLapse()) round.WakeBy(*lapse);
  }
  // Room that a preemption freed may suit a job that was passed over before it.
  round.plan.unfinished = round.plan.unfinished || !round.plan.preemptions.empty();
  return std::move(round.plan);
}

}  // namespace armada
