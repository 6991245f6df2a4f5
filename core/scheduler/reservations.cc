#include "core/scheduler/reservations.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/scheduler/forecast.h"

namespace armada {
namespace {

constexpr Duration kLongestHold = std::chrono::days(365);

}  // namespace

const Shape* WaitingShape(const JobDb& db, JobNumber job) {
  if (!db.IsQueued(job)) return nullptr;
  const Job& record = db.jobs().at(job);
  if (record.gang == 0) return &db.shape(record.shape);
  const Gang& gang = db.gang(record.gang);
  return gang.turn ? &db.shape(gang.shape) : nullptr;
}

void Reserver::Review(const View& view, Fleet& fleet, const Room& room, PoolId pool) {
  if (!fleet.policy().reservation.enabled) {
    End();
    blocked_.clear();
    return;
  }
  Limits limits(fleet, pool);
  FindBlocked(view, fleet, limits, pool);
  if (reservation_ && view.now >= reservation_->lapses) {
    const auto blocked = blocked_.find(reservation_->queue);
    if (blocked != blocked_.end() && blocked->second.job == reservation_->job) {
      blocked->second.since = view.now;
      blocked->second.last_granted = reservation_->granted;
      ++blocked->second.lapses;
    }
    End();
  }
  if (reservation_ && !StillStands(view, fleet, room, limits)) End();
  if (!reservation_) {
    if (const std::optional<QueueId> queue = NextDue(view, fleet, pool)) {
      Grant(view, fleet, room, pool, *queue);
    }
  }
  if (!reservation_) return;

  // Time limits are followed node by node, and so say nothing of floating resources.
  const auto is_requested = [&](ResourceId id) { return reservation_->requests[id] > 0; };
  if (!reservation_->start && std::ranges::none_of(fleet.floating(), is_requested)) {
    reservation_->start = ForecastRoom(fleet, room, reservation_->held, view.now);
    if (reservation_->start) {
      reservation_->lapses = *reservation_->start + fleet.policy().reservation.hold;
    }
  }
  by_node_.resize(fleet.size());
  for (const auto& [node, room_held] : reservation_->held) by_node_[node] = &room_held;
}

void Reserver::NotePlaced(const Resources& smallest) {
  for (auto& [queue, blocked] : blocked_) {
    for (ResourceId id = 0; id < blocked.requests.size() && !blocked.overtaken; ++id) {
      blocked.overtaken = blocked.requests[id] > smallest[id];
    }
  }
}

void Reserver::End() {
  reservation_.reset();
  by_node_.clear();
}

bool Reserver::StillStands(const View& view, Fleet& fleet, const Room& room, Limits& limits) const {
  const Shape* shape = WaitingShape(view.db, reservation_->job);
  return shape != nullptr && !view.db.queues()[reservation_->queue].cordoned &&
         limits.FindPassed(reservation_->queue, *shape) == nullptr &&
         std::ranges::all_of(reservation_->held, [&](const auto& entry) {
           return room.usable(entry.first) &&
                  Covers(fleet.capacity(entry.first), entry.second.amounts());
         });
}

void Reserver::FindBlocked(const View& view, Fleet& fleet, Limits& limits, PoolId pool) {
  QueueId id = 0;
  for (const Queue& queue : view.db.queues()) {
    const WaitingJobs::Heads& heads = queue.waiting.heads();
    const auto first = std::ranges::find_if(heads, [&](const auto& head) {
      const Shape& shape = view.db.shape(head.second);
      return queue.cordoned ||
             (fleet.IsHome(shape, pool) && limits.FindPassed(id, shape) == nullptr);
    });
    if (queue.cordoned || first == heads.end()) {
      blocked_.erase(id);
    } else if (Blocked& blocked = blocked_[id]; blocked.job != first->first.job) {
      blocked = {.job = first->first.job,
                 .requests = view.db.shape(first->second).requests,
                 .priority = first->first.class_priority,
                 .since = view.now};
    }
    ++id;
  }
}

std::optional<QueueId> Reserver::NextDue(const View& view, Fleet& fleet, PoolId pool) const {
  std::vector<QueueId> due;
  for (const auto& [queue, blocked] : blocked_) {
    if (blocked.overtaken && view.now - blocked.since >= fleet.policy().reservation.after) {
      due.push_back(queue);
    }
  }
  if (due.empty()) return std::nullopt;

  const std::vector<QueueShare> shares = ComputeShares(fleet, pool);
  const auto share_of = [&](QueueId queue) -> const QueueShare& {
    return *std::ranges::lower_bound(shares, queue, {}, &QueueShare::queue);
  };
  const auto cost_of = [&](QueueId queue) {
    return share_of(queue).actual * view.db.queues()[queue].priority_factor;
  };
  std::erase_if(due, [&](QueueId queue) {
    const QueueShare& share = share_of(queue);
    if (share.actual < std::max(share.fair, share.capped)) return false;
    return std::ranges::any_of(blocked_, [&](const auto& other) {
      return other.first != queue && cost_of(other.first) <= cost_of(queue);
    });
  });
  if (due.empty()) return std::nullopt;
  return std::ranges::min(due, {}, [&](QueueId queue) {
    const Blocked& blocked = blocked_.at(queue);
    return std::tuple(-std::int64_t{blocked.priority}, blocked.since, blocked.job);
  });
}

void Reserver::Grant(const View& view, Fleet& fleet, const Room& room, PoolId pool, QueueId queue) {
  Blocked& blocked = blocked_.at(queue);
  const Shape& shape = *WaitingShape(view.db, blocked.job);
  std::optional<std::map<NodeId, Resources>> nodes = FindSoonestNodes(
      fleet, room, pool, Party::Of(fleet, blocked.job, shape), view.now, blocked.last_granted);
  for (const ResourceId id : fleet.floating()) {
    if (shape.requests[id] > fleet.total(pool)[id]) nodes.reset();
  }
  if (!nodes) {
    blocked.since = view.now;
    return;
  }

  Duration hold = fleet.policy().reservation.hold;
  for (int i = 0; i < blocked.lapses && hold < kLongestHold; ++i) hold *= 2;
  reservation_ = {.job = blocked.job,
                  .queue = queue,
                  .priority = blocked.priority,
                  .requests = shape.requests,
                  .held = *std::move(nodes),
                  .granted = view.now,
                  .lapses = view.now + hold};
}

}  // namespace armada
