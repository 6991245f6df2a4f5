#include "core/scheduler/evictor.h"

#include <algorithm>
#include <utility>

#include "core/scheduler/shares.h"

namespace armada {
namespace {

using Ground = Plan::Preemption::Ground;

void Add(std::int64_t* row, const Resources& requests, int sign) {
  for (const std::int64_t amount : requests.amounts()) *row++ += sign * amount;
}

}  // namespace

Resources& Ledger::Held(QueueId queue, bool away) {
  const auto [entry, added] = held_.try_emplace((std::uint64_t{queue} * 2) + (away ? 1 : 0));
  if (added) {
    const Pool& pool = fleet_->db().pools()[pool_];
    entry->second = (away ? pool.away : pool.home)[queue].allocated;
  }
  return entry->second;
}

Evictor::Evictor(const View& view, Fleet& fleet, Room& room, Ledger& ledger, PoolId pool)
    : view_(view), fleet_(fleet), room_(room), ledger_(ledger), pool_(pool) {}

void Evictor::FindSources() {
  if (std::exchange(found_, true) || !view_.may_preempt) return;
  const Pool& pool = view_.db.pools()[pool_];
  for (QueueId queue = 0; queue < pool.home.size(); ++queue) {
    for (const bool away : {false, true}) {
      const Runs& runs = (away ? pool.away : pool.home)[queue].preemptible;
      if (!runs.empty()) sources_.push_back({queue, away, false, &runs, runs.rbegin()});
    }
  }
  if (sources_.empty()) return;

  const std::vector<QueueShare> shares = ComputeShares(fleet_, pool_);
  for (Source& source : sources_) {
    if (source.away || placed_.contains(source.queue)) continue;
    const QueueShare& share =
        *std::ranges::lower_bound(shares, source.queue, {}, &QueueShare::queue);
    source.unprotected = !IsProtected(fleet_, share);
  }
  for (const JobNumber lender : view_.lenders) {
    const JobNumber gang = view_.db.jobs().at(lender).gang;
    gone_.insert(gang != 0 ? gang : lender);
  }
}

void Evictor::Protect(QueueId queue) {
  if (!placed_.insert(queue).second) return;
  for (Source& source : sources_) {
    if (source.queue == queue) source.unprotected = false;
  }
}

bool Evictor::HasCandidates(std::int32_t priority, std::optional<QueueId> only_queue) {
  FindSources();
  return std::ranges::any_of(sources_, [&](const Source& source) {
    const std::int32_t lowest = source.runs->rbegin()->first.level;
    return lowest < priority ||
           (lowest == priority &&
            (source.away || (source.unprotected && source.queue != only_queue)));
  });
}

// Moves to the source's next run, and says whether the claim is good against it.
bool Evictor::Settle(Walk& walk, const Claim& claim) const {
  const Source& source = *walk.source;
  while (walk.at != source.runs->rend() && gone_.contains(walk.at->first.job)) ++walk.at;
  if (walk.at == source.runs->rend() || walk.at->first.level > claim.priority) return false;
  walk.cost = ledger_.Cost(source.queue, walk.held);
  return source.away || walk.at->first.level < claim.priority ||
         (source.unprotected && source.queue != claim.queue && walk.cost > claim.cost);
}

bool Evictor::GoesLater(const Walk& a, const Walk& b) const {
  if (a.ground != b.ground) return a.ground > b.ground;
  if (a.at->first.level != b.at->first.level) return a.at->first.level > b.at->first.level;
  if (a.cost != b.cost) return a.cost < b.cost;
  return view_.db.queues()[a.source->queue].name < view_.db.queues()[b.source->queue].name;
}

Evictor::Victim Evictor::Describe(const Walk& walk, const Claim& claim) const {
  const JobDb& db = view_.db;
  const auto& [standing, holder] = *walk.at;
  const bool urgent = !walk.source->away && standing.level < claim.priority;
  Victim victim{.key = standing.job,
                .source = walk.source,
                .preemption = {standing.job, claim.job, urgent ? Ground::kUrgency : walk.ground}};
  if (!holder.gang) {
    victim.parts.push_back({holder.node, &db.shape(holder.shape).requests});
    return victim;
  }
  const std::vector<JobNumber>& members = db.gang(standing.job).members;
  victim.preemption.job = members.front();
  for (const JobNumber member : members) {
    victim.parts.push_back(
        {db.runs().at(member).node, &db.shape(db.jobs().at(member).shape).requests});
  }
  return victim;
}

std::int64_t* Evictor::Outlook(NodeId node) {
  const auto [entry, added] = outlooks_.try_emplace(node, rows_.size());
  if (added) rows_.insert(rows_.end(), room_.free(node), room_.free(node) + fleet_.width());
  return &rows_[entry->second];
}

std::optional<NodeId> Evictor::MakeRoom(const Room::Search& search, const Claim& claim) {
  FindSources();
  walks_.clear();
  for (Source& source : sources_) {
    while (source.weakest != source.runs->rend() && gone_.contains(source.weakest->first.job)) {
      ++source.weakest;
    }
    if (source.weakest == source.runs->rend()) continue;
    const bool by_urgency_only = !source.away && !source.unprotected;
    if (by_urgency_only && source.weakest->first.level >= claim.priority) continue;
    Walk walk{.ground = source.away       ? Ground::kAway
                        : by_urgency_only ? Ground::kUrgency
                                          : Ground::kFairShare,
              .source = &source,
              .at = source.weakest,
              .held = ledger_.Held(source.queue, source.away)};
    if (Settle(walk, claim)) walks_.push_back(std::move(walk));
  }
  if (walks_.empty()) return std::nullopt;

  const auto later = [this](const Walk* a, const Walk* b) { return GoesLater(*a, *b); };
  heap_.clear();
  for (Walk& walk : walks_) heap_.push_back(&walk);
  std::ranges::make_heap(heap_, later);
  passed_.clear();
  outlooks_.clear();
  rows_.clear();
  while (!heap_.empty()) {
    std::ranges::pop_heap(heap_, later);
    Walk& walk = *heap_.back();
    Victim victim = Describe(walk, claim);
    bool helps = false;
    std::optional<NodeId> fitting;
    for (const Part& part : victim.parts) {
      walk.held -= *part.requests;
      if (!room_.Admits(search, part.node)) continue;
      helps = true;
      std::int64_t* outlook = Outlook(part.node);
      Add(outlook, *part.requests, 1);
      if (Room::Fits(search, part.node, outlook)) {
        fitting = std::min(fitting.value_or(part.node), part.node);
      }
    }
    if (helps) passed_.push_back(std::move(victim));
    if (fitting) {
      Choose(search, *fitting);
      return fitting;
    }

    ++walk.at;
    if (Settle(walk, claim)) {
      std::ranges::push_heap(heap_, later);
    } else {
      heap_.pop_back();
    }
  }
  return std::nullopt;
}

// Of the runs passed, takes those on the node that the search cannot do without.
void Evictor::Choose(const Room::Search& search, NodeId node) {
  std::int64_t* outlook = Outlook(node);
  const auto add = [&](const Victim& victim, int sign) {
    bool here = false;
    for (const Part& part : victim.parts) {
      if (part.node == node) Add(outlook, *part.requests, sign);
      here = here || part.node == node;
    }
    return here;
  };

  const auto first = static_cast<std::ptrdiff_t>(victims_.size());
  for (auto victim = passed_.rbegin(); victim != passed_.rend(); ++victim) {
    if (!add(*victim, -1) || Room::Fits(search, node, outlook)) continue;
    add(*victim, 1);
    gone_.insert(victim->key);
    for (const Part& part : victim->parts) {
      room_.Give(part.node, *part.requests);
      ledger_.Held(victim->source->queue, victim->source->away) -= *part.requests;
    }
    victims_.push_back(std::move(*victim));
  }
  std::reverse(victims_.begin() + first, victims_.end());
}

void Evictor::Undo(std::size_t count) {
  for (; victims_.size() > count; victims_.pop_back()) {
    const Victim& victim = victims_.back();
    gone_.erase(victim.key);
    victim.source->weakest = victim.source->runs->rbegin();
    for (const Part& part : victim.parts) {
      ledger_.Held(victim.source->queue, victim.source->away) += *part.requests;
    }
  }
}

void Evictor::Finish(Plan& plan) {
  const auto first = static_cast<std::ptrdiff_t>(plan.preemptions.size());
  for (auto victim = victims_.rbegin(); victim != victims_.rend(); ++victim) {
    room_.Begin();
    const bool has_room = std::ranges::all_of(victim->parts, [&](const Part& part) {
      if (!Covers(room_.free(part.node), part.requests->amounts())) return false;
      room_.Take(part.node, *part.requests);
      return true;
    });
    if (has_room) {
      room_.Commit();
    } else {
      room_.Undo();
      plan.preemptions.push_back(victim->preemption);
    }
  }
  std::reverse(plan.preemptions.begin() + first, plan.preemptions.end());
}

}  // namespace armada
