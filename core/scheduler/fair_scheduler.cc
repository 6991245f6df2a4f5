#include <algorithm>
#include <tuple>

#include "core/scheduler/explain.h"
#include "core/scheduler/placement.h"
#include "core/scheduler/scheduler.h"

namespace armada {
namespace {

constexpr std::size_t kPlacementsPerRound = 10'000;

bool Contends(const Queue& queue) { return !queue.cordoned && !queue.waiting.empty(); }

bool PlaceGang(const JobDb& db, const Gang& gang, Room& room, Plan& plan) {
  std::vector<const Shape*> shapes;
  shapes.reserve(gang.members.size());
  for (const JobNumber member : gang.members) {
    shapes.push_back(&db.shape(db.jobs().at(member).shape));
  }
  const auto nodes = room.TakeAll(shapes, gang.definition.uniformity_label());
  if (!nodes) return false;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    plan.placements.push_back({gang.members[i], (*nodes)[i]});
  }
  return true;
}

// Places the first awaited job that fits. Returns whether any was ready to be placed.
bool PlaceAwaited(const View& view, Plan& plan) {
  bool ready = false;
  for (const JobNumber number : view.awaited) {
    const Job& job = view.db.jobs().at(number);
    if (view.db.queues()[job.queue].cordoned || (job.gang != 0 && !view.db.gang(job.gang).turn)) {
      continue;
    }
    ready = true;
    Room room = Room::Current(view);
    if (job.gang != 0) {
      if (PlaceGang(view.db, view.db.gang(job.gang), room, plan)) break;
    } else if (const std::optional<NodeId> node = room.Take(view.db.shape(job.shape))) {
      plan.placements.push_back({number, *node});
      break;
    }
  }
  return ready;
}

// One queue's progress through a round.
class Contender {
 public:
  Contender(const JobDb& db, const Queue& queue)
      : db_(&db), queue_(&queue), cursor_(queue.waiting), allocated_(queue.allocated) {}

  // Prices the queue's next job or gang. False if it has none left.
  bool Bid(const Resources& total) {
    if (cursor_.done()) return false;
    with_next_ = allocated_;
    if (cursor_.shape() == WaitingJobs::kGangLine) {
      for (const JobNumber member : NextGang().members) with_next_ += ShapeOf(member).requests;
    } else {
      with_next_ += db_->shape(cursor_.shape()).requests;
    }
    cost_ = with_next_.DominantShare(total) * queue_->priority_factor;
    return true;
  }

  // Places the job or gang of the last bid if it fits, and moves on.
  void Place(Room& room, Plan& plan) {
    if (cursor_.shape() == WaitingJobs::kGangLine) {
      if (PlaceGang(*db_, NextGang(), room, plan)) allocated_ = with_next_;
      cursor_.Next();
    } else if (const std::optional<NodeId> node = room.Take(db_->shape(cursor_.shape()))) {
      plan.placements.push_back({cursor_.turn().job, *node});
      allocated_ = with_next_;
      cursor_.Next();
    } else {
      cursor_.SkipLine();
    }
  }

  // The queue that would have the smallest weighted share goes first; names break ties.
  static bool GoesAfter(const Contender& a, const Contender& b) {
    return std::tie(a.cost_, a.queue_->name) > std::tie(b.cost_, b.queue_->name);
  }

 private:
  const Shape& ShapeOf(JobNumber job) const { return db_->shape(db_->jobs().at(job).shape); }
  const Gang& NextGang() const { return db_->gang(db_->jobs().at(cursor_.turn().job).gang); }

  const JobDb* db_;
  const Queue* queue_;
  WaitingJobs::Cursor cursor_;
  Resources allocated_;
  Resources with_next_;
  double cost_ = 0;
};

class FairScheduler final : public Scheduler {
 public:
  Plan Schedule(const View& view) override {
    Plan plan;
    const bool keep_lent = PlaceAwaited(view, plan);
    plan.unfinished = !plan.placements.empty();
    if (plan.unfinished) return plan;

    const Resources total = TotalCapacity(view.db);
    std::vector<Contender> heap;
    for (const Queue& queue : view.db.queues()) {
      if (Contends(queue)) heap.emplace_back(view.db, queue).Bid(total);
    }
    std::make_heap(heap.begin(), heap.end(), Contender::GoesAfter);

    Room room = Room::Current(view, /*with_lent=*/!keep_lent);
    while (!heap.empty() && room.HasCpu(view.db.SmallestQueuedCpu())) {
      if (plan.placements.size() >= kPlacementsPerRound) {
        plan.unfinished = true;
        break;
      }
      std::pop_heap(heap.begin(), heap.end(), Contender::GoesAfter);
      heap.back().Place(room, plan);
      if (heap.back().Bid(total)) {
        std::push_heap(heap.begin(), heap.end(), Contender::GoesAfter);
      } else {
        heap.pop_back();
      }
    }
    return plan;
  }

  std::vector<JobNumber> NextInLine(const View& view, NodeId node,
                                    std::size_t limit) const override {
    const auto& queues = view.db.queues();
    const auto present = std::ranges::count_if(view.db.nodes(), &Node::present);
    if (present != 1 || std::ranges::count_if(queues, Contends) != 1) return {};
    // An overdrawn node must keep what the next run gives back.
    if (!view.db.nodes()[node].capacity.Covers(view.db.nodes()[node].allocated)) return {};

    WaitingJobs::Cursor cursor(std::ranges::find_if(queues, Contends)->waiting);
    const ShapeId shape = cursor.shape();
    std::vector<JobNumber> jobs;
    if (shape == WaitingJobs::kGangLine) return jobs;
    for (; !cursor.done() && cursor.shape() == shape && jobs.size() < limit; cursor.Next()) {
      jobs.push_back(cursor.turn().job);
    }
    return jobs;
  }

  std::optional<std::string> WhyNever(const JobDb& db, const Demand& demand) const override {
    return ExplainNeverFits(db, demand);
  }

  std::string WhyWaiting(const View& view, JobNumber job) const override {
    return ExplainWait(view, job);
  }
};

}  // namespace

std::unique_ptr<Scheduler> MakeFairScheduler() { return std::make_unique<FairScheduler>(); }

}  // namespace armada
