#include <algorithm>
#include <utility>

#include "core/scheduler/explain.h"
#include "core/scheduler/placer.h"
#include "core/scheduler/reports.h"
#include "core/scheduler/round.h"
#include "core/scheduler/scheduler.h"
#include "core/scheduler/submit_check.h"

namespace armada {
namespace {

bool Contends(const Queue& queue) { return !queue.cordoned && !queue.waiting.empty(); }

class FairScheduler final : public Scheduler {
 public:
  explicit FairScheduler(Policy policy) : policy_(std::move(policy)) {}

  const Policy& policy() const override { return policy_; }

  void SetPolicy(Policy policy) override {
    tables_.reset();
    policy_ = std::move(policy);
  }

  Plan Schedule(const View& view) override {
    Tables& tables = TablesOf(view);
    Plan plan;
    const bool keep_lent = PlaceAwaited(view, tables, plan);
    plan.unfinished = !plan.placements.empty();
    if (plan.unfinished) return plan;
    tables.room.Refresh(view, keep_lent ? Room::Lent::kNone : Room::Lent::kAllButGpus);
    return PlanRound(view, tables.fleet, tables.room, memory_);
  }

  std::vector<JobNumber> NextInLine(const View& view, NodeId id, std::size_t limit) override {
    const JobDb& db = view.db;
    Fleet& fleet = TablesOf(view).fleet;
    const Node& node = db.nodes()[id];
    if (fleet.pools().size() != 1 || fleet.nodes_of(fleet.pools().front()).size() != 1 ||
        std::ranges::count_if(db.queues(), Contends) != 1 || TokenBucket::Binds(policy_.rate) ||
        TokenBucket::Binds(policy_.rate_per_queue)) {
      return {};
    }
    // Here the room that the next run gives back is not for its like to take.
    if (node.cordoned || !db.preemptions().empty() || IsOverdrawn(fleet, id) ||
        memory_.reservers[node.pool].reservation() != nullptr) {
      return {};
    }

    const auto queue = std::ranges::find_if(db.queues(), Contends);
    const ShapeId line = queue->waiting.heads().begin()->second;
    const Shape& shape = db.shape(line);
    if (!shape.members.empty() || !fleet.ReachOf(shape.selection).home.nodes[id] ||
        !Limits(fleet, node.pool).Of(queue - db.queues().begin(), shape.priority_class).empty()) {
      return {};
    }
    // Nothing can be preempted while there are leases ahead, and it may come to that.
    const Pool& pool = db.pools()[node.pool];
    for (QueueId other = 0; other < db.queues().size(); ++other) {
      if (!pool.away[other].preemptible.empty() ||
          (&db.queues()[other] != &*queue && !pool.home[other].preemptible.empty())) {
        return {};
      }
    }
    std::vector<JobNumber> jobs;
    WaitingJobs::Cursor cursor(queue->waiting);
    while (jobs.size() < limit && cursor.Next([](ShapeId) { return false; }) &&
           cursor.shape() == line) {
      jobs.push_back(cursor.turn().job);
    }
    return jobs;
  }

  std::optional<std::string> WhyNever(const JobDb& db, const Demand& demand) override {
    Tables& tables = TablesOf(db);
    return ExplainNeverFits(tables.fleet, tables.empty, demand);
  }

  bool MayUse(const JobDb& db, ShapeId shape, PoolId pool) override {
    const Reach& reach = TablesOf(db).fleet.ReachOf(db.shape(shape).selection);
    return reach.home.pools[pool] || std::ranges::any_of(reach.guest, [&](const Reach::Guest& way) {
             return way.nodes.pools[pool];
           });
  }

  std::vector<QueueShare> Shares(const View& view) override {
    Fleet& fleet = TablesOf(view).fleet;
    std::vector<QueueShare> all;
    for (const PoolId pool : fleet.pools()) {
      std::ranges::copy(ComputeShares(fleet, pool), std::back_inserter(all));
    }
    return all;
  }

  std::string WhyWaiting(const View& view, JobNumber job) override {
    return ExplainWait(SituationOf(view), job);
  }

  std::string SchedulingReport(const View& view) override {
    return WriteSchedulingReport(SituationOf(view));
  }

  std::string QueueReport(const View& view, QueueId queue) override {
    return WriteQueueReport(SituationOf(view), queue);
  }

  std::string JobReport(const View& view, JobNumber job) override {
    return WriteJobReport(SituationOf(view), job);
  }

 private:
  struct Tables {
    Tables(const JobDb& db, const Policy& policy) : fleet(db, policy), room(fleet), empty(fleet) {}

    Fleet fleet;
    Room room;
    Room empty;  // For the submit check.
  };

  Tables& TablesOf(const JobDb& db) {
    if (!tables_ || !tables_->fleet.IsCurrent(db)) tables_.emplace(db, policy_);
    return *tables_;
  }

  Tables& TablesOf(const View& view) {
    Tables& tables = TablesOf(view.db);
    tables.fleet.SetForeign(view.foreign, view.foreign_version);
    return tables;
  }

  Situation SituationOf(const View& view) {
    Tables& tables = TablesOf(view);
    tables.room.Refresh(view, Room::Lent::kAllButGpus);
    return {view, tables.fleet, tables.room, tables.empty, memory_};
  }

  static bool LacksFloating(const Fleet& fleet, PoolId pool, const Resources& requests) {
    return std::ranges::any_of(fleet.floating(), [&](ResourceId id) {
      return fleet.db().pools()[pool].allocated[id] + requests[id] > fleet.total(pool)[id];
    });
  }

  static bool IsOverdrawn(const Fleet& fleet, NodeId node) {
    return !Covers(fleet.capacity(node), fleet.db().nodes()[node].allocated.amounts()) ||
           LacksFloating(fleet, fleet.pool_of(node), {});
  }

  static bool PlaceOnLentRoom(const View& view, Tables& tables, JobNumber job, const Shape& shape,
                              Plan& plan) {
    Party party = Party::Of(tables.fleet, job, shape);
    for (std::size_t way = 0; way <= party.GuestWays(); ++way) {
      const auto guest_way = way == 0 ? std::nullopt : std::optional(way - 1);
      for (const PoolId pool : tables.fleet.pools()) {
        Resources more = shape.requests;
        for (const JobNumber lender : view.lenders) {
          if (view.db.runs().at(lender).pool != pool) continue;
          more -= view.db.shape(view.db.jobs().at(lender).shape).requests;
        }
        if (LacksFloating(tables.fleet, pool, more) ||
            !Place(tables.fleet, tables.room, {pool, guest_way}, party)) {
          continue;
        }
        for (const Party::Member& member : party.members) {
          Plan::Placement& placement =
              plan.placements.emplace_back(Plan::Placement{member.job, member.node});
          if (way > 0) placement.away_priority = member.reach->guest[way - 1].priority;
        }
        return true;
      }
    }
    return false;
  }

  // Places the first awaited job that fits. Returns whether any was ready to be placed. Limits and
  // reservations do not hold it back, since the job that waits for it would then never end.
  static bool PlaceAwaited(const View& view, Tables& tables, Plan& plan) {
    bool ready = false;
    for (const JobNumber job : view.awaited) {
      const Shape* shape = WaitingShape(view.db, job);
      if (shape == nullptr || view.db.queues()[view.db.jobs().at(job).queue].cordoned) continue;
      if (!std::exchange(ready, true)) tables.room.Refresh(view, Room::Lent::kAll);
      if (PlaceOnLentRoom(view, tables, job, *shape, plan)) return true;
    }
    return ready;
  }

  Policy policy_;
  std::optional<Tables> tables_;
  Memory memory_;
};

}  // namespace

std::unique_ptr<Scheduler> MakeFairScheduler(Policy policy) {
  return std::make_unique<FairScheduler>(std::move(policy));
}

}  // namespace armada
