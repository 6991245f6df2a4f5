#include "core/scheduler/evictor.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/scheduler/shares.h"

namespace armada {
namespace {

using Ground = Plan::Preemption::Ground;

void Add(std::int64_t* row, const Resources& requests, int sign) {
  for (const std::int64_t amount : requests.amounts()) *row++ += sign * amount;
}

}  // namespace

Resources& RoundLedger::Held(QueueId queue, bool away) {
  std::uint32_t& slot = slots_[(std::size_t{queue} * 2) + (away ? 1 : 0)];
  if (slot == 0) {
    const Pool& pool = fleet_->db().pools()[pool_];
    held_.push_back((away ? pool.away : pool.home)[queue].allocated);
    slot = held_.size();
  }
  return held_[slot - 1];
}

Evictor::Evictor(const View& view, Fleet& fleet, Room& room, RoundLedger& ledger, PoolId pool)
    : view_(view),
      fleet_(fleet),
      room_(room),
      ledger_(ledger),
      pool_(pool),
      placed_(view.db.queues().size()) {}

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
    if (source.away || placed_[source.queue]) continue;
    QueueShare share = *std::ranges::lower_bound(shares, source.queue, {}, &QueueShare::queue);
    share.actual = fleet_.Share(pool_, ledger_.Held(source.queue, /*away=*/false));
    source.unprotected = !IsProtected(fleet_, share);
  }
  for (const JobNumber lender : view_.lenders) {
    const JobNumber gang = view_.db.jobs().at(lender).gang;
    gone_.insert(gang != 0 ? gang : lender);
  }
}

void Evictor::NotePlaced(QueueId queue) {
  placed_[queue] = true;
  const auto source = std::ranges::lower_bound(sources_, queue, {}, &Source::queue);
  if (source == sources_.end() || source->queue != queue) return;
  source->unprotected = false;
  source->stale = true;
}

void Evictor::Freshen(Source& source) {
  const auto end = source.runs->rend();
  while (source.weakest != end && gone_.contains(source.weakest->first.job)) ++source.weakest;
  source.level = source.weakest == end ? std::numeric_limits<std::int64_t>::max()
                                       : source.weakest->first.level;
  source.cost = ledger_.Cost(source.queue, ledger_.Held(source.queue, source.away));
  source.stale = false;
}

// Against a run of this level, whose queue has this cost with it.
bool Evictor::IsGood(const Claim& claim, const Source& source, std::int64_t level, double cost) {
  if (level != claim.priority) return level < claim.priority;
  // The claim's own queue never costs more than the claim.
  return source.away || (source.unprotected && cost > claim.cost);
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
  if (walk.at == source.runs->rend()) return false;
  walk.level = walk.at->first.level;
  walk.cost = ledger_.Cost(source.queue, walk.held);
  return IsGood(claim, source, walk.level, walk.cost);
}

bool Evictor::GoesLater(const Walk& a, const Walk& b) const {
  if (a.ground != b.ground) return a.ground > b.ground;
  if (a.level != b.level) return a.level > b.level;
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
    if (source.stale) Freshen(source);
    if (!IsGood(claim, source, source.level, source.cost)) continue;
    walks_.push_back({.ground = source.away          ? Ground::kAway
                                : source.unprotected ? Ground::kFairShare
                                                     : Ground::kUrgency,
                      .source = &source,
                      .at = source.weakest,
                      .held = ledger_.Held(source.queue, source.away),
                      .level = source.level,
                      .cost = source.cost});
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
  for (; !passed_.empty(); passed_.pop_back()) {
    Victim& victim = passed_.back();
    if (!add(victim, -1) || Room::Fits(search, node, outlook)) continue;
    add(victim, 1);
    gone_.insert(victim.key);
    victim.source->stale = true;
    for (const Part& part : victim.parts) {
      room_.Give(part.node, *part.requests);
      ledger_.Held(victim.source->queue, victim.source->away) -= *part.requests;
    }
    victims_.push_back(std::move(victim));
  }
  std::reverse(victims_.begin() + first, victims_.end());
}

void Evictor::Undo(std::size_t count) {
  for (; victims_.size() > count; victims_.pop_back()) {
    const Victim& victim = victims_.back();
    gone_.erase(victim.key);
    victim.source->weakest = victim.source->runs->rbegin();
    victim.source->stale = true;
    for (const Part& part : victim.parts) {
      ledger_.Held(victim.source->queue, victim.source->away) += *part.requests;
    }
  }
}

void Evictor::Finish(Plan& plan) {
  const auto first = static_cast<std::ptrdiff_t>(plan.preemptions.size());
  for (; !victims_.empty(); victims_.pop_back()) {
    const Victim& victim = victims_.back();
    room_.Begin();
    const bool has_room = std::ranges::all_of(victim.parts, [&](const Part& part) {
      if (!Covers(room_.free(part.node), part.requests->amounts())) return false;
      room_.Take(part.node, *part.requests);
      return true;
    });
    if (has_room) {
      room_.Commit();
    } else {
      room_.Undo();
      plan.preemptions.push_back(victim.preemption);
    }
  }
  std::reverse(plan.preemptions.begin() + first, plan.preemptions.end());
}

}  // namespace armada
