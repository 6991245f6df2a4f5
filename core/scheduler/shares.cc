#include "core/scheduler/shares.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace armada {
namespace {

constexpr int kMostPasses = 10;
constexpr double kNegligibleShare = 0.01;

std::optional<Resources> DemandOf(Fleet& fleet, Limits& limits, PoolId pool, QueueId id) {
  const JobDb& db = fleet.db();
  const Queue& queue = db.queues()[id];
  const QueueAccount& account = db.pools()[pool].home[id];
  if (queue.queued.empty() && account.allocated[kPodsId] == 0) return std::nullopt;

  std::vector<Resources> by_class = account.by_class;
  by_class.resize(db.shapes().class_names().size());
  for (const auto& [selection, requests] : queue.queued) {
    if (!queue.cordoned && fleet.ReachOf(selection).home.pools[pool]) {
      by_class[db.shapes().selection(selection).priority_class] += requests;
    }
  }
  std::optional<Resources> demand;
  for (ClassId priority_class = 0; priority_class < by_class.size(); ++priority_class) {
    Resources& wanted = by_class[priority_class];
    if (wanted[kPodsId] == 0) continue;
    for (const auto& [resource, cap] : limits.Of(id, priority_class)) {
      wanted.Set(resource, std::min(wanted[resource], cap));
    }
    if (!demand) demand.emplace();
    *demand += wanted;
  }
  return demand;
}

}  // namespace

Fractions LimitFractions(const Policy& policy, const Queue* queue,
                         const std::string& priority_class, const std::string& pool) {
  Fractions fractions;
  if (const auto named = policy.classes.find(priority_class); named != policy.classes.end()) {
    const auto& by_pool = named->second.limit_per_queue_by_pool;
    if (const auto here = by_pool.find(pool); here != by_pool.end()) fractions = here->second;
    fractions.insert(named->second.limit_per_queue.begin(), named->second.limit_per_queue.end());
  }
  for (const bool for_pool : {false, true}) {
    if (queue == nullptr) break;
    for (const logv1::QueueUpserted::Limit& limit : queue->settings.limits()) {
      if (limit.priority_class() == priority_class && limit.pool() == (for_pool ? pool : "")) {
        fractions[limit.resource()] = limit.fraction();
      }
    }
  }
  std::erase_if(fractions, [](const auto& entry) { return entry.second >= 1; });
  return fractions;
}

std::int64_t PartOf(std::int64_t total, double fraction) {
  constexpr double kSlack = 1 + 1e-12;
  return static_cast<std::int64_t>(std::floor(static_cast<double>(total) * fraction * kSlack));
}

Limits::Limits(const Fleet& fleet, PoolId pool)
    : fleet_(&fleet),
      pool_(pool),
      classes_have_any_(std::ranges::any_of(fleet.policy().classes, [](const auto& entry) {
        return !entry.second.limit_per_queue.empty() ||
               !entry.second.limit_per_queue_by_pool.empty();
      })) {}

const Limits::Caps& Limits::Of(QueueId queue, ClassId priority_class) {
  static const Caps kNone;
  const JobDb& db = fleet_->db();
  if (!classes_have_any_ && db.queues()[queue].settings.limits().empty()) return kNone;
  const auto [entry, added] = caps_.try_emplace({queue, priority_class});
  if (!added) return entry->second;
  for (const auto& [name, fraction] :
       LimitFractions(fleet_->policy(), &db.queues()[queue],
                      db.shapes().class_names()[priority_class], db.pools()[pool_].name)) {
    // Of a resource that no node states, such as pods, there is no fraction to take.
    const std::optional<ResourceId> id = fleet_->FindResource(name);
    if (const std::int64_t total = id ? fleet_->total(pool_)[*id] : 0; total > 0) {
      entry->second.emplace_back(*id, PartOf(total, fraction));
    }
  }
  return entry->second;
}

const Limits::Caps::value_type* Limits::FindPassed(QueueId queue, const Shape& shape,
                                                   const Resources& more) {
  for (const Caps::value_type& cap : Of(queue, shape.priority_class)) {
    const auto [id, most] = cap;
    const std::vector<Resources>& held = fleet_->db().pools()[pool_].home[queue].by_class;
    const std::int64_t has =
        shape.priority_class < held.size() ? held[shape.priority_class][id] : 0;
    if (shape.requests[id] > 0 && has + more[id] + shape.requests[id] > most) return &cap;
  }
  return nullptr;
}

std::vector<QueueShare> ComputeShares(Fleet& fleet, PoolId pool) {
  const JobDb& db = fleet.db();
  const auto weight = [&](const QueueShare& of) {
    return 1 / db.queues()[of.queue].priority_factor;
  };
  Limits limits(fleet, pool);
  std::vector<QueueShare> shares;
  double all_weights = 0;
  for (QueueId queue = 0; queue < db.queues().size(); ++queue) {
    if (const std::optional<Resources> demand = DemandOf(fleet, limits, pool, queue)) {
      shares.push_back({.pool = pool,
                        .queue = queue,
                        .demand = fleet.Share(pool, *demand),
                        .actual = fleet.Share(pool, db.pools()[pool].home[queue].allocated)});
      all_weights += weight(shares.back());
    }
  }

  std::vector<QueueShare*> wanting;
  for (QueueShare& share : shares) {
    share.fair = weight(share) / all_weights;
    wanting.push_back(&share);
  }
  double left = 1;
  for (int pass = 0; pass < kMostPasses && left > kNegligibleShare; ++pass) {
    double weights = 0;
    for (const QueueShare* share : wanting) weights += weight(*share);
    const double offered = std::exchange(left, 0);
    std::erase_if(wanting, [&](QueueShare* share) {
      share->capped += weight(*share) / weights * offered;
      if (share->capped <= share->demand) return false;
      left += std::exchange(share->capped, share->demand) - share->demand;
      return true;
    });
  }
  return shares;
}

bool IsProtected(const Fleet& fleet, const QueueShare& share) {
  constexpr double kSlack =
      1 + 1e-9;  // Shares that are equal on paper differ in their last digits.
  const double fraction =
      fleet.policy_of(share.pool).protected_fraction.value_or(fleet.policy().protected_fraction);
  return share.actual <= fraction * std::max(share.fair, share.capped) * kSlack;
}

}  // namespace armada
