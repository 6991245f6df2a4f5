// The part of Runs that keeps each node's pipeline of leases ahead.

#include <algorithm>

#include "core/engine/runs.h"

namespace armada {
namespace {

// As many leases are given ahead as there were ends in the last window, within these bounds.
constexpr Duration kPaceWindow = std::chrono::milliseconds(250);
constexpr std::size_t kFewestAhead = 8;
constexpr std::size_t kMostAhead = 128;

}  // namespace

void Runs::NotePace(NodeId node) {
  const Session* session = pacing_ ? SessionOf(node) : nullptr;
  if (session == nullptr || !session->takes_leases_ahead) return;
  std::deque<Time>& ends = pipelines_[node].recent_ends;
  ends.push_back(clock_);
  if (ends.size() > kMostAhead) ends.pop_front();
}

// A job with a lease ahead still stands in line, so a node that has come since must wait until that
// is recalled.
bool Runs::MayPlaceTwice() const {
  return HasLeasesAhead() && std::ranges::any_of(pipelines_, [&](const auto& entry) {
           const auto& [node, pipeline] = entry;
           const bool connected = db().nodes()[node].present && SessionOf(node) != nullptr;
           return !pipeline.ahead.empty() && connected_nodes_ > (connected ? 1U : 0U);
         });
}

std::optional<Duration> Runs::NextRoundDelay() const {
  std::optional<Duration> delay;
  for (const std::optional<Time>& due : {wake_at_, health_.NextPardon()}) {
    if (!due) continue;
    delay = std::min(delay.value_or(Duration::max()), std::max(*due - clock_, Duration::zero()));
  }
  return HasLeasesAhead() ? std::min(delay.value_or(kPaceWindow), kPaceWindow) : delay;
}

// While a run of its shape goes on, the executor may already have started the head of a pipeline in
// that run's place. Free room that was given to the head would then stay empty, round after round.
// So it goes to the tail; or, where that would pass over a higher priority, the pipeline is
// recalled.
void Runs::AvoidMovingHeads(std::vector<Plan::Placement>& placements) {
  for (auto& [node, pipeline] : pipelines_) {
    if (pipeline.ahead.empty() || pipeline.recalling) continue;
    const ShapeId shape = db().jobs().at(pipeline.ahead.front()).shape;
    const auto moves_it = [&, own = node](const auto& entry) {
      const auto& [job, run] = entry;
      return run.node == own && run.phase != Run::Phase::kAhead &&
             db().jobs().at(job).shape == shape;
    };
    if (placements.empty() || std::ranges::none_of(db().runs(), moves_it)) continue;

    auto tail = pipeline.ahead.rbegin();
    for (Plan::Placement& placement : placements) {
      if (db().FindRun(placement.job) == nullptr) continue;
      if (std::ranges::find(placements, *tail, &Plan::Placement::job) != placements.end()) break;
      if (!loans_.empty() ||
          db().jobs().at(*tail).priority != db().jobs().at(placement.job).priority) {
        Recall(pipeline);
        break;
      }
      placement.job = *tail++;
      if (tail == pipeline.ahead.rend()) break;
    }
  }
}

void Runs::RefillPipelines(const View& view, bool allowed) {
  for (auto entry = pipelines_.begin(); entry != pipelines_.end();) {
    const auto& [node, pipeline] = *entry;
    if (SessionOf(node) != nullptr) RefillPipeline(view, node, allowed);
    const bool idle = pipeline.ahead.empty() && pipeline.recent_ends.empty();
    entry = idle ? pipelines_.erase(entry) : std::next(entry);
  }
}

void Runs::RefillPipeline(const View& view, NodeId node, bool allowed) {
  Pipeline& pipeline = pipelines_.at(node);
  std::erase_if(pipeline.recent_ends,
                [&](Time end) { return std::chrono::abs(clock_ - end) >= kPaceWindow; });
  if (pipeline.recalling) return;

  std::vector<JobNumber> next;
  if (allowed && loans_.empty() && pipeline.recent_ends.size() >= kFewestAhead) {
    next = scheduler_.NextInLine(view, node,
                                 std::max(pipeline.recent_ends.size(), pipeline.ahead.size()));
  }
  const std::size_t held = pipeline.ahead.size();
  if (next.size() < held ||
      !std::equal(pipeline.ahead.begin(), pipeline.ahead.end(), next.begin())) {
    return Recall(pipeline);
  }
  for (std::size_t i = held; i < next.size(); ++i) LeaseAhead(next[i], node);
}

void Runs::Recall(Pipeline& pipeline) {
  pipeline.recalling = true;
  for (const JobNumber job : pipeline.ahead) Send(Order::Kind::kRecall, job);
}

void Runs::Revoke(JobNumber job) {
  LeavePipeline(job);
  logv1::Event event;
  event.mutable_lease_revoked()->set_job(job);
  journal_.Emit(event);
}

void Runs::LeavePipeline(JobNumber job) {
  Pipeline& pipeline = pipelines_.at(db().runs().at(job).node);
  pipeline.ahead.erase(std::ranges::find(pipeline.ahead, job));
  --leases_ahead_;
  if (pipeline.ahead.empty()) pipeline.recalling = false;
}

}  // namespace armada
