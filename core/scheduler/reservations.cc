#include "core/scheduler/reservations.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/scheduler/forecast.h"

namespace armada {
namespace {

constexpr Duration kLongestHold = std::chrono::days(365);
constexpr std::size_t kMostWatchedInQueue = 64;

}  // namespace

// The work of one Review.
class Reserver::Reviewer {
 public:
  Reviewer(Reserver& state, const View& view, Fleet& fleet, const Room& room, PoolId pool)
      : state_(state),
        db_(view.db),
        now_(view.now),
        fleet_(fleet),
        room_(room),
        pool_(pool),
        limits_(fleet, pool) {}

  void Run() {
    QueueId id = 0;
    for (const Queue& queue : db_.queues()) Watch(id++, queue);
    if (state_.reservation_ && !StillStands(*state_.reservation_)) state_.End();

    std::vector<std::pair<QueueId, Blocked*>> due;
    for (auto& [queue, watched] : state_.blocked_) {
      for (Blocked& blocked : watched) {
        if (IsDue(queue, blocked)) due.emplace_back(queue, &blocked);
      }
    }
    if (!state_.reservation_ && !due.empty()) {
      const auto [queue, blocked] = std::ranges::min(due, {}, [](const auto& entry) {
        return std::tuple(-std::int64_t{entry.second->priority}, entry.second->since,
                          entry.second->job);
      });
      Grant(queue, *blocked);
    }
    if (state_.reservation_ && !state_.reservation_->start) Forecast(*state_.reservation_);
  }

 private:
  void Watch(QueueId id, const Queue& queue) {
    if (queue.cordoned || queue.waiting.empty()) {
      state_.blocked_.erase(id);
      return;
    }
    std::vector<Blocked>& watched = state_.blocked_[id];
    std::vector<Blocked> before = std::exchange(watched, {});
    for (const auto& [turn, line] : queue.waiting.heads()) {
      const Shape& shape = db_.shape(line);
      if (!fleet_.IsHome(shape, pool_) || state_.HeldBackFor(id, shape.priority_class) != 0)
        continue;
      const auto known = std::ranges::find(before, turn.job, &Blocked::job);
      watched.push_back(known != before.end() ? std::move(*known)
                                              : Blocked{.job = turn.job,
                                                        .requests = shape.requests,
                                                        .priority_class = shape.priority_class,
                                                        .priority = turn.class_priority,
                                                        .since = now_});
      if (!watched.back().stuck || watched.size() == kMostWatchedInQueue) break;
    }
    if (watched.empty()) state_.blocked_.erase(id);
  }

  bool StillStands(const Reservation& reservation) {
    if (now_ >= reservation.lapses) {
      if (const auto watched = state_.blocked_.find(reservation.queue);
          watched != state_.blocked_.end()) {
        const auto own = std::ranges::find(watched->second, reservation.job, &Blocked::job);
        if (own != watched->second.end()) own->Lapse(reservation.granted, now_);
      }
      return false;
    }
    const Shape* shape = WaitingShape(db_, reservation.job);
    return shape != nullptr && !db_.queues()[reservation.queue].cordoned &&
           limits_.FindPassed(reservation.queue, *shape) == nullptr &&
           std::ranges::all_of(reservation.held, [&](const auto& entry) {
             return room_.usable(entry.first) && fleet_.pool_of(entry.first) == pool_ &&
                    Covers(fleet_.capacity(entry.first), entry.second.amounts());
           });
  }

  // Whether the job should have the reservation. If its own queue is in its way, this sees to that.
  bool IsDue(QueueId queue, Blocked& blocked) {
    if (blocked.holding_back && now_ >= blocked.holding_back_until) {
      blocked.Lapse(*blocked.holding_back, now_);
    }
    if (!blocked.overtaken || now_ - blocked.since < fleet_.policy().reservation.after)
      return false;

    const Shape& shape = *WaitingShape(db_, blocked.job);
    if (limits_.FindPassed(queue, shape) == nullptr &&
        WouldStay(queue, shape, db_.pools()[pool_].home[queue].allocated)) {
      return HasClaim(queue);
    }
    blocked.stuck = true;
    if (blocked.holding_back) return false;
    if (HoldingBackCanHelp(queue, shape, blocked.lasting)) {
      blocked.holding_back = now_;
      blocked.holding_back_until = now_ + blocked.Hold(fleet_.policy());
    } else {
      blocked.since = now_;
    }
    return false;
  }

  const QueueShare& ShareOf(QueueId queue) {
    if (shares_.empty()) shares_ = ComputeShares(fleet_, pool_);
    return *std::ranges::lower_bound(shares_, queue, {}, &QueueShare::queue);
  }

  // Whether the job, started beside what is `held`, would be safe from the queues that it passed.
  bool WouldStay(QueueId queue, const Shape& shape, const Resources& held) {
    if (!shape.preemptible || state_.blocked_.size() == 1) return true;
    QueueShare share = ShareOf(queue);
    share.actual = fleet_.Share(pool_, held, shape.requests);
    return IsProtected(fleet_, share) || share.actual <= std::max(share.fair, share.capped);
  }

  bool HasClaim(QueueId queue) {
    const QueueShare share = ShareOf(queue);
    const auto cost = [&](QueueId of) {
      return ShareOf(of).actual * db_.queues()[of].priority_factor;
    };
    return share.actual < std::max(share.fair, share.capped) ||
           std::ranges::all_of(
               state_.blocked_,
               [&](const auto& other) {
                 return other.first == queue || cost(other.first) > cost(queue);
               });
  }

  // Whether the job could start once all of its queue's runs had ended, but for the lasting ones.
  bool HoldingBackCanHelp(QueueId queue, const Shape& shape, std::optional<Time> lasting) {
    Resources held;
    Resources of_class = shape.requests;
    for (const NodeId node : lasting ? fleet_.nodes_of(pool_) : std::span<const NodeId>()) {
      for (const Node::Tenant& tenant : db_.nodes()[node].tenants) {
        if (tenant.leased > *lasting || db_.jobs().at(tenant.job).queue != queue) continue;
        const Shape& its = db_.shape(tenant.shape);
        held += its.requests;
        if (its.priority_class == shape.priority_class) of_class += its.requests;
      }
    }
    return WouldStay(queue, shape, held) &&
           std::ranges::all_of(limits_.Of(queue, shape.priority_class),
                               [&](const auto& cap) { return of_class[cap.first] <= cap.second; });
  }

  void Grant(QueueId queue, Blocked& blocked) {
    const Shape& shape = *WaitingShape(db_, blocked.job);
    std::optional<std::map<NodeId, Resources>> nodes = FindSoonestNodes(
        fleet_, room_, pool_, Party::Of(fleet_, blocked.job, shape), now_, blocked.lasting);
    for (const ResourceId id : fleet_.floating()) {
      if (shape.requests[id] > fleet_.total(pool_)[id]) nodes.reset();
    }
    if (!nodes) {
      blocked.since = now_;
      blocked.stuck = true;
      blocked.holding_back.reset();
      return;
    }
    state_.reservation_ = {.job = blocked.job,
                           .queue = queue,
                           .priority = blocked.priority,
                           .requests = shape.requests,
                           .held = *std::move(nodes),
                           .granted = now_,
                           .lapses = now_ + blocked.Hold(fleet_.policy())};
  }

  void Forecast(Reservation& reservation) const {
    // Time limits are followed node by node, and so say nothing of floating resources.
    const auto is_requested = [&](ResourceId id) { return reservation.requests[id] > 0; };
    if (std::ranges::any_of(fleet_.floating(), is_requested)) return;
    reservation.start = ForecastRoom(fleet_, room_, reservation.held, now_);
    if (reservation.start)
      reservation.lapses = *reservation.start + fleet_.policy().reservation.hold;
  }

  Reserver& state_;
  const JobDb& db_;
  Time now_;
  Fleet& fleet_;
  const Room& room_;
  PoolId pool_;
  Limits limits_;
  std::vector<QueueShare> shares_;
};

const Shape* WaitingShape(const JobDb& db, JobNumber job) {
  if (!db.IsQueued(job) || db.IsHeld(job) || db.IsAway(job)) return nullptr;
  const Job& record = db.jobs().at(job);
  if (record.gang == 0) return &db.shape(record.shape);
  const Gang& gang = db.gang(record.gang);
  return gang.turn ? &db.shape(gang.shape) : nullptr;
}

void Reserver::Blocked::Lapse(Time began, Time now) {
  since = now;
  lasting = began;
  holding_back.reset();
  ++lapses;
}

Duration Reserver::Blocked::Hold(const Policy& policy) const {
  Duration hold = policy.reservation.hold;
  for (int i = 0; i < lapses && hold < kLongestHold; ++i) hold *= 2;
  return hold;
}

void Reserver::Review(const View& view, Fleet& fleet, const Room& room, PoolId pool) {
  if (!fleet.policy().reservation.enabled) {
    End();
    blocked_.clear();
    return;
  }
  Reviewer(*this, view, fleet, room, pool).Run();
  if (!reservation_) return;
  by_node_.resize(fleet.size());
  for (const auto& [node, room_held] : reservation_->held) by_node_[node] = &room_held;
}

JobNumber Reserver::HeldBackFor(QueueId queue, ClassId priority_class) const {
  const auto watched = blocked_.find(queue);
  if (watched == blocked_.end()) return 0;
  for (const Blocked& blocked : watched->second) {
    if (blocked.holding_back && blocked.priority_class == priority_class) return blocked.job;
  }
  return 0;
}

void Reserver::StopHoldingBack(QueueId queue, JobNumber job) {
  std::ranges::find(blocked_.at(queue), job, &Blocked::job)->holding_back.reset();
}

void Reserver::NotePlaced(const Resources& smallest) {
  for (auto& [queue, watched] : blocked_) {
    for (Blocked& blocked : watched) {
      for (ResourceId id = 0; id < blocked.requests.size() && !blocked.overtaken; ++id) {
        blocked.overtaken = blocked.requests[id] > smallest[id];
      }
    }
  }
}

void Reserver::End() {
  reservation_.reset();
  by_node_.clear();
}

std::optional<Time> Reserver::NextLapse() const {
  Time next = reservation_ ? reservation_->lapses : Time::max();
  for (const auto& [queue, watched] : blocked_) {
    for (const Blocked& blocked : watched) {
      if (blocked.holding_back) next = std::min(next, blocked.holding_back_until);
    }
  }
  return next == Time::max() ? std::nullopt : std::optional(next);
}

}  // namespace armada
