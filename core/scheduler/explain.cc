#include "core/scheduler/explain.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/base/amounts.h"
#include "core/base/text.h"
#include "core/scheduler/matching.h"
#include "core/scheduler/placer.h"
#include "core/scheduler/submit_check.h"

namespace armada {
namespace {

// What is said of one node, and of several.
using Phrase = std::pair<std::string, std::string>;

Phrase Say(const char* one, const char* several, const std::string& rest) {
  return {fmt::format("{} {}", one, rest), fmt::format("{} {}", several, rest)};
}

Phrase DescribeMismatch(const Mismatch& mismatch) {
  switch (mismatch.kind) {
    case Mismatch::Kind::kSelector:
      return Say("lacks", "lack",
                 fmt::format("label {}={}", Excerpt(mismatch.label->key()),
                             Excerpt(mismatch.label->value())));
    case Mismatch::Kind::kAbility:
      return Say("cannot", "cannot", DescribeAbility(mismatch.lacked));
    case Mismatch::Kind::kTaint:
      return Say("has", "have", "taint " + Excerpt(mismatch.taint->key()));
    case Mismatch::Kind::kAvoided:
      return Say("is", "are", "avoided after a failure");
    default:
      return Say("does", "do", "not meet its node affinity");
  }
}

Phrase DescribeUnusable(const View& view, NodeId id) {
  const JobDb& db = view.db;
  const Node& node = db.nodes()[id];
  if (const auto found = db.executor_cordons().find(node.executor);
      found != db.executor_cordons().end()) {
    return Say("is", "are",
               fmt::format("cordoned ({}; run `armadactl uncordon executor {}`)",
                           DescribeCordon(found->second), ShellQuote(node.executor)));
  }
  if (const auto found = db.node_cordons().find(id); found != db.node_cordons().end()) {
    return Say("is", "are", fmt::format("cordoned ({})", DescribeCordon(found->second)));
  }
  if (const std::string& reason = node.definition.cordon_reason(); node.cordoned) {
    return Say("is", "are", reason.empty() ? "cordoned" : "cordoned (" + Excerpt(reason) + ")");
  }
  if (std::ranges::binary_search(view.set_aside, id)) {
    return Say("is", "are", "set aside after repeated failures");
  }
  return Say("is", "are", "offline");
}

const Reservation* OthersReservation(const Situation& situation, JobNumber job, PoolId pool) {
  const JobDb& db = situation.view.db;
  const Reservation* reserved = situation.memory.reservers[pool].reservation();
  if (reserved == nullptr || WaitingShape(db, reserved->job) == nullptr) return nullptr;
  const JobNumber gang = db.jobs().at(job).gang;
  const bool own = job == reserved->job || (gang != 0 && gang == db.jobs().at(reserved->job).gang);
  return !own && reserved->Binds(*WaitingShape(db, job), situation.view.now) ? reserved : nullptr;
}

// How the pool's nodes stand toward one job, the commonest first.
std::string CountNodes(const Situation& situation, JobNumber job, PoolId pool) {
  const JobDb& db = situation.view.db;
  const Shape& shape = db.shape(db.jobs().at(job).shape);
  const Reservation* reserved = OthersReservation(situation, job, pool);
  std::map<Phrase, std::size_t> counts;
  std::map<ResourceId, std::pair<std::size_t, std::int64_t>> lacking;  // Nodes, and the most free.
  for (const NodeId id : situation.fleet.nodes_of(pool)) {
    const Node& node = db.nodes()[id];
    const std::int64_t* free = situation.room.free(id);
    ResourceId lacks = 0;
    while (lacks < shape.requests.size() &&
           shape.requests[lacks] <= std::max<std::int64_t>(free[lacks], 0)) {
      ++lacks;
    }
    if (const Mismatch mismatch = FindMismatch(shape.definition, node.definition);
        mismatch.kind != Mismatch::Kind::kNone &&
        std::ranges::none_of(
            situation.fleet.ReachOf(shape.selection).guest,
            [&](const Reach::Guest& way) -> bool { return way.nodes.nodes[id]; })) {
      ++counts[DescribeMismatch(mismatch)];
    } else if (!situation.room.usable(id)) {
      ++counts[DescribeUnusable(situation.view, id)];
    } else if (lacks < shape.requests.size()) {
      auto& [nodes, most] = lacking[lacks];
      ++nodes;
      most = std::max(most, free[lacks]);
    } else if (reserved != nullptr && reserved->held.contains(id) &&
               !Room::Fits({.request = shape.requests.amounts(),
                            .reserved = &situation.memory.reservers[pool].by_node()},
                           id, free)) {
      ++counts[Say("is", "are", "reserved for job " + db.jobs().at(reserved->job).id.Ulid())];
    } else {
      ++counts[Say("has", "have", db.jobs().at(job).gang != 0 ? "room for this member" : "room")];
    }
  }
  for (const auto& [id, found] : lacking) {
    const std::string& name = db.resource_names()[id];
    const std::string free = HumanAmount(name, found.second);
    counts[{fmt::format("lacks {} ({} free)", Printable(name), free),
            fmt::format("lack {} (at most {} free)", Printable(name), free)}] = found.first;
  }

  std::vector<std::pair<Phrase, std::size_t>> sorted(counts.begin(), counts.end());
  std::ranges::sort(sorted, [](const auto& a, const auto& b) {
    return a.second != b.second ? a.second > b.second : a.first < b.first;
  });
  std::vector<std::string> parts;
  parts.reserve(sorted.size());
  for (const auto& [phrase, nodes] : sorted) {
    parts.push_back(fmt::format("{} {}",
                                parts.empty() ? Count(nodes, "node") : std::to_string(nodes),
                                nodes == 1 ? phrase.first : phrase.second));
  }
  return Join(parts, ", ");
}

std::optional<std::string> ExplainLimits(const Situation& situation, JobNumber job, PoolId pool) {
  const JobDb& db = situation.view.db;
  const Shape& shape = *WaitingShape(db, job);
  const QueueId queue = db.jobs().at(job).queue;
  Limits limits(situation.fleet, pool);
  if (const auto* cap = limits.FindPassed(queue, shape)) {
    const std::string& resource = db.resource_names()[cap->first];
    const std::vector<Resources>& held = db.pools()[pool].home[queue].by_class;
    return fmt::format("queue {} holds {} of its limit of {} for class {}", db.queues()[queue].name,
                       HumanAmount(resource, shape.priority_class < held.size()
                                                 ? held[shape.priority_class][cap->first]
                                                 : 0),
                       HumanAmount(resource, cap->second),
                       db.shapes().class_names()[shape.priority_class]);
  }
  const JobNumber first = situation.memory.reservers[pool].HeldBackFor(queue, shape.priority_class);
  if (first != 0 && WaitingShape(db, first) != nullptr && WaitingShape(db, first) != &shape) {
    return fmt::format("it is held back until its queue has room for the larger job {}",
                       db.jobs().at(first).id.Ulid());
  }
  const Reservation* reserved = OthersReservation(situation, job, pool);
  for (const ResourceId id : situation.fleet.floating()) {
    const std::int64_t total = situation.fleet.total(pool)[id];
    const std::int64_t free = std::max<std::int64_t>(total - db.pools()[pool].allocated[id], 0);
    const std::int64_t kept = reserved != nullptr ? reserved->requests[id] : 0;
    if (shape.requests[id] == 0 || shape.requests[id] <= free - kept) continue;
    const std::string& resource = db.resource_names()[id];
    return fmt::format(
        "the pool has {} free of {}{}", HumanAmount(resource, free), HumanAmount(resource, total),
        shape.requests[id] <= free ? ", reserved for job " + db.jobs().at(reserved->job).id.Ulid()
                                   : "");
  }
  return std::nullopt;
}

std::optional<std::string> ExplainRate(const Situation& situation, JobNumber job) {
  const JobDb& db = situation.view.db;
  const Policy& policy = situation.fleet.policy();
  const auto count = static_cast<std::size_t>(WaitingShape(db, job)->requests[kPodsId]);
  const Time now = situation.view.now;
  TokenBuckets& tokens = situation.memory.tokens;
  if (tokens.Of(db.jobs().at(job).queue).Lacks(policy.rate_per_queue, count, now)) {
    return fmt::format("its queue is at the rate limit of {} a second",
                       policy.rate_per_queue.per_second);
  }
  if (!tokens.all.Lacks(policy.rate, count, now)) return std::nullopt;
  return fmt::format("the scheduler is at its rate limit of {} a second", policy.rate.per_second);
}

std::string ExplainHold(const JobDb& db, const Holds::Block& block) {
  const logv1::JobsHeld& hold = db.holds().hold(block.hold).definition;
  if (hold.lifted()) {
    return fmt::format("its array runs at most {} at once, and earlier elements go first",
                       Count(block.limit, "job"));
  }
  const HoldVerdict verdict = Judge(hold);
  if (verdict.decided) return "it waits for no job any more, and is about to be judged";
  const Condition& condition = *verdict.ground;
  const char* aim = condition.rule() == v1::RULE_ALL_SUCCESS ? "succeed" : "end";
  const std::uint64_t parents = condition.pending() + condition.succeeded() + condition.failed() +
                                condition.cancelled() + condition.not_needed();
  for (const logv1::JobRange& range : condition.awaited()) {
    for (JobNumber number = range.first(); number < range.first() + range.count(); ++number) {
      const Job* parent = db.FindJob(number);
      if (parent == nullptr) continue;
      if (parents == 1) return fmt::format("it waits for job {} to {}", parent->id.Ulid(), aim);
      return fmt::format("it waits for {} of {} to {}, first of all {}", condition.pending(),
                         Count(parents, "job"), aim, parent->id.Ulid());
    }
  }
  return "it waits for other jobs";
}

}  // namespace

std::string DescribeAmounts(const JobDb& db, const Resources& amounts) {
  std::vector<std::string> parts;
  for (ResourceId id = 0; id < amounts.size(); ++id) {
    if (id != kPodsId && amounts[id] != 0) {
      parts.push_back(HumanAmount(db.resource_names()[id], amounts[id]));
    }
  }
  return parts.empty() ? "no resources" : Join(parts, " and ");
}

std::string DescribeReservation(const Situation& situation, const Reservation& reservation) {
  const JobDb& db = situation.view.db;
  const auto until = [&](Time time) {
    return HumanDuration(std::max(time - situation.view.now, Duration::zero()));
  };
  return fmt::format("job {} has reserved {} on {}, {}", db.jobs().at(reservation.job).id.Ulid(),
                     DescribeAmounts(db, reservation.requests),
                     reservation.held.size() == 1
                         ? "node " + db.nodes()[reservation.held.begin()->first].definition.name()
                         : Count(reservation.held.size(), "node"),
                     reservation.start
                         ? "and starts within " + until(*reservation.start)
                         : fmt::format("for another {} at most", until(reservation.lapses)));
}

std::string DescribeCordon(const logv1::CordonChanged& cordon) {
  return fmt::format("by {}{}{}", Printable(cordon.requestor()),
                     cordon.reason().empty() ? "" : ": ", Printable(cordon.reason()));
}

std::optional<std::string> ExplainNoTurn(const Situation& situation, JobNumber number) {
  const JobDb& db = situation.view.db;
  if (const Holds::Block* block = db.holds().BlockOf(number)) return ExplainHold(db, *block);
  const Job& job = db.jobs().at(number);
  const Queue& queue = db.queues()[job.queue];
  if (db.FindForward(number) != nullptr) {
    return "it was forwarded to remote " + db.TargetOf(number).remote();
  }
  const bool forming = job.gang != 0 && !db.gang(job.gang).WaitsComplete();
  if (!forming && db.IsAway(number)) return "it is about to be forwarded to a remote";
  Demand demand{{&db.shape(job.shape).definition}, "", queue.name};
  if (job.gang != 0) {
    const Gang& gang = db.gang(job.gang);
    if (!gang.turn) {
      return fmt::format("gang {} has {} of {} members; it starts once all are submitted",
                         Excerpt(gang.definition.id()), gang.members.size(),
                         gang.definition.cardinality());
    }
    demand = {{}, gang.definition.uniformity_label(), queue.name};
    for (const JobNumber member : gang.members) {
      demand.shapes.push_back(&db.shape(db.jobs().at(member).shape).definition);
    }
  }
  if (auto never = ExplainNeverFits(situation.fleet, situation.empty, demand)) return never;
  if (queue.cordoned) {
    return fmt::format("queue {} is cordoned; run `armadactl uncordon queue {}`", queue.name,
                       ShellQuote(queue.name));
  }
  if (std::ranges::count(situation.view.online, 1) == 0) {
    return fmt::format("0 of {} online; see `armadactl get executors` and `armadactl daemon logs`",
                       Count(std::ranges::count_if(db.nodes(), &Node::present), "node"));
  }
  return std::nullopt;
}

std::string ExplainPool(const Situation& situation, JobNumber job, PoolId pool) {
  const JobDb& db = situation.view.db;
  if (std::optional<std::string> limit = ExplainLimits(situation, job, pool)) return *limit;
  std::string text = CountNodes(situation, job, pool);
  const JobNumber gang = db.jobs().at(job).gang;
  if (gang != 0 && !db.gang(gang).definition.uniformity_label().empty()) {
    text += ", and all members must share a value of the label " +
            Excerpt(db.gang(gang).definition.uniformity_label());
  }
  const Reservation* reserved = situation.memory.reservers[pool].reservation();
  if (reserved != nullptr && WaitingShape(db, reserved->job) != nullptr &&
      (reserved->job == job || (gang != 0 && db.jobs().at(reserved->job).gang == gang))) {
    text += "; " + DescribeReservation(situation, *reserved);
  }
  return text;
}

std::string DescribePlaceInQueue(const JobDb& db, JobNumber number) {
  constexpr std::uint64_t kMostCounted = 100'000;
  const Job& job = db.jobs().at(number);
  const Queue& queue = db.queues()[job.queue];
  const Turn turn = job.gang != 0 ? *db.gang(job.gang).turn
                                  : Turn{db.shape(job.shape).class_priority, job.priority, number};
  std::uint64_t ahead = 0;
  WaitingJobs::Cursor cursor(queue.waiting);
  while (ahead < kMostCounted && cursor.Next([](ShapeId) { return false; }) &&
         cursor.turn() < turn) {
    ahead += db.shape(cursor.shape()).requests[kPodsId];
  }
  if (ahead == 0) return fmt::format("it is first in queue {}", queue.name);
  return fmt::format("{}{} ahead of it in queue {}", ahead >= kMostCounted ? "at least " : "",
                     Count(ahead, "job"), queue.name);
}

std::string ExplainWait(const Situation& situation, JobNumber job) {
  if (std::optional<std::string> reason = ExplainNoTurn(situation, job)) return *reason;
  const JobDb& db = situation.view.db;
  const Shape& shape = *WaitingShape(db, job);
  std::vector<std::string> parts = {
      fmt::format("{}needs {}",
                  shape.members.empty() ? "" : fmt::format("its gang of {} ", shape.members.size()),
                  DescribeAmounts(db, shape.requests))};
  if (std::optional<std::string> rate = ExplainRate(situation, job)) parts.push_back(*rate);

  const std::span<const PoolId> pools = situation.fleet.pools();
  const auto is_home = [&](PoolId pool) { return situation.fleet.IsHome(shape, pool); };
  const bool homeless = std::ranges::none_of(pools, is_home);
  for (const PoolId pool : pools) {
    if (!homeless && !is_home(pool)) continue;
    parts.push_back((pools.size() > 1 ? fmt::format("in pool {}, ", db.pools()[pool].name) : "") +
                    ExplainPool(situation, job, pool));
  }
  if (homeless) parts.emplace_back("it can run only as a guest, on room that is free");
  parts.push_back(DescribePlaceInQueue(db, job));
  return Join(parts, "; ");
}

}  // namespace armada
