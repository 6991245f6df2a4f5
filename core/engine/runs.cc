#include "core/engine/runs.h"

#include <algorithm>
#include <utility>

#include <absl/container/flat_hash_set.h>

#include "core/base/check.h"

namespace armada {
namespace {

// As many leases are given ahead as there were ends in the last window, within these bounds.
constexpr Duration kPaceWindow = std::chrono::milliseconds(250);
constexpr std::size_t kFewestAhead = 8;
constexpr std::size_t kMostAhead = 64;

void Describe(JobNumber job, Id run, NodeId node, std::uint32_t attempt, logv1::Lease& lease) {
  lease.set_job(job);
  lease.set_run(run.Bytes());
  lease.set_node(node);
  lease.set_attempt(attempt);
}

v1::Outcome Unobserved(v1::Cause cause, const char* message, Time now) {
  v1::Outcome outcome;
  outcome.set_cause(cause);
  outcome.set_message(message);
  outcome.set_ended_us(ToMicros(now));
  return outcome;
}

}  // namespace

Runs::Runs(Journal& journal, Scheduler& scheduler, IdSource& ids)
    : journal_(journal), scheduler_(scheduler), ids_(ids) {
  for (const auto& [job, run] : db().runs()) {
    if (run.phase != Run::Phase::kAhead) continue;
    pipelines_[run.node].ahead.push_back(job);
    ++leases_ahead_;
  }
}

void Runs::Connect(const ExecutorState& state) {
  sessions_[state.executor] = state.session;
  absl::flat_hash_set<Id> observed;
  for (const RunReport& report : state.runs) observed.insert(report.run);
  Report(state.session, state.runs);

  std::vector<JobNumber> jobs;
  for (const auto& [job, run] : db().runs()) {
    if (db().nodes()[run.node].executor == state.executor) jobs.push_back(job);
  }
  std::ranges::sort(jobs);

  const bool same_epoch = db().EpochOf(state.executor) == state.epoch;
  for (const JobNumber job : jobs) {
    const Run run = db().runs().at(job);
    if (observed.contains(run.id)) {
      if (run.cancel_requested) Stop(job);
    } else if (!same_epoch || run.phase == Run::Phase::kRunning) {
      if (run.phase == Run::Phase::kAhead) Lease(job, run.node);
      End(job, Unobserved(v1::CAUSE_LOST,
                          "lost: the machine restarted, or the record of its runs was destroyed",
                          journal_.now()));
    } else if (run.phase == Run::Phase::kAhead) {
      Revoke(job);
    } else if (run.cancel_requested) {
      End(job, Unobserved(v1::CAUSE_STOPPED, "stopped before it started", journal_.now()));
    } else {
      Send(Order::Kind::kStart, job);
    }
  }

  if (same_epoch) return;
  logv1::Event event;
  event.mutable_epoch_started()->set_executor(state.executor);
  event.mutable_epoch_started()->set_epoch(state.epoch);
  journal_.Emit(std::move(event));
}

void Runs::Disconnect(SessionId session) {
  std::erase_if(sessions_, [&](const auto& entry) { return entry.second == session; });
}

void Runs::Report(SessionId session, std::span<const RunReport> reports) {
  if (std::ranges::none_of(sessions_, [&](const auto& e) { return e.second == session; })) return;
  for (const RunReport& report : reports) Observe(session, report);
}

void Runs::Observe(SessionId session, const RunReport& report) {
  const std::optional<JobNumber> job = db().FindJobOfRun(report.run);
  if (report.outcome || (!job && !report.recalled)) {
    journal_.Send(
        {report.outcome ? Order::Kind::kForget : Order::Kind::kStop, session, report.run});
  }
  if (!job) return;

  const Run run = db().runs().at(*job);
  if (report.recalled) {
    // Otherwise the lease was made firm meanwhile, and that order is on its way.
    if (run.phase == Run::Phase::kAhead) Revoke(*job);
    return;
  }
  if (run.phase == Run::Phase::kAhead) Lease(*job, run.node);
  if (report.started_us != 0 && run.phase != Run::Phase::kRunning) {
    logv1::Event event;
    event.mutable_run_started()->set_job(*job);
    event.mutable_run_started()->set_started_us(report.started_us);
    journal_.Emit(std::move(event));
  }
  if (report.outcome) End(*job, *report.outcome);
}

void Runs::End(JobNumber job, const v1::Outcome& outcome) {
  const Run run = db().runs().at(job);
  logv1::Event event;
  event.mutable_run_ended()->set_job(job);
  *event.mutable_run_ended()->mutable_outcome() = outcome;
  journal_.Emit(std::move(event));

  // A job that finished its work before the cancel reached it did succeed.
  const bool succeeded = outcome.cause() == v1::CAUSE_EXITED && outcome.exit_code() == 0;
  journal_.EndJobs({&job, 1},
                   succeeded              ? api::SUCCEEDED
                   : run.cancel_requested ? api::CANCELLED
                                          : api::FAILED,
                   "");

  std::deque<Time>& ends = pipelines_[run.node].recent_ends;
  ends.push_back(clock_);
  if (ends.size() > kMostAhead) ends.pop_front();
}

void Runs::Stop(JobNumber job) { Send(Order::Kind::kStop, job); }

void Runs::Lend(std::uint64_t key, Loan loan) { loans_[key] = std::move(loan); }

View Runs::view() {
  conditions_.assign(db().nodes().size(), {});
  for (NodeId node = 0; node < conditions_.size(); ++node) {
    conditions_[node].online = SessionOf(node).has_value();
  }
  AddLoansToView();
  return {db(), conditions_, awaited_, journal_.now()};
}

void Runs::AddLoansToView() {
  awaited_.clear();
  absl::flat_hash_set<Id> counted;  // One run can wait in several calls.
  for (auto& [key, loan] : loans_) {
    std::deque<JobNumber>& jobs = loan.awaited;
    while (!jobs.empty() && db().FindJob(jobs.front()) == nullptr) jobs.pop_front();
    const std::optional<JobNumber> lender = db().FindJobOfRun(loan.run);
    if (!lender || db().IsQueued(*lender) || (jobs.empty() && !loan.open_ended)) continue;
    if (counted.insert(loan.run).second) {
      conditions_[db().runs().at(*lender).node].lent +=
          db().shape(db().jobs().at(*lender).shape).requests;
    }

    // One job at a time goes ahead of its turn, which is enough for the lender to make progress.
    const bool progressing = std::ranges::any_of(db().runs(), [&](const auto& entry) {
      return entry.second.phase != Run::Phase::kAhead && entry.first != *lender &&
             std::ranges::binary_search(jobs, entry.first);
    });
    const auto next = std::ranges::find_if(jobs, [&](JobNumber job) { return db().IsQueued(job); });
    if (!progressing && next != jobs.end()) awaited_.push_back(*next);
  }
}

bool Runs::Schedule(bool may_lease, bool may_lease_ahead) {
  const View current = view();
  const Plan plan = may_lease ? scheduler_.Schedule(current) : Plan();
  for (const auto [job, node] : plan.placements) {
    Lease(job, node);
    Send(Order::Kind::kStart, job);
  }
  for (const auto& [node, pipeline] : pipelines_) {
    if (SessionOf(node)) RefillPipeline(current, node, may_lease && may_lease_ahead);
  }
  return plan.unfinished;
}

std::optional<Duration> Runs::NextRoundDelay() const {
  return HasLeasesAhead() ? std::optional(kPaceWindow) : std::nullopt;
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
    pipeline.recalling = true;
    for (const JobNumber job : pipeline.ahead) Send(Order::Kind::kRecall, job);
    return;
  }
  for (std::size_t i = held; i < next.size(); ++i) LeaseAhead(next[i], node);
}

void Runs::Lease(JobNumber job, NodeId node) {
  const Run* ahead = db().FindRun(job);
  CHECK(ahead == nullptr || ahead->node == node, "job {} is leased to two nodes", job);
  const Id run = ahead != nullptr ? ahead->id : ids_.NextUuid(journal_.now());
  if (ahead != nullptr) LeavePipeline(job);
  logv1::Event event;
  Describe(job, run, node, db().jobs().at(job).attempts + 1, *event.mutable_run_leased());
  journal_.Emit(std::move(event));
}

void Runs::LeaseAhead(JobNumber job, NodeId node) {
  logv1::Event event;
  Describe(job, ids_.NextUuid(journal_.now()), node, db().jobs().at(job).attempts + 1,
           *event.mutable_leased_ahead());
  journal_.Emit(std::move(event));
  pipelines_.at(node).ahead.push_back(job);
  ++leases_ahead_;
  Send(Order::Kind::kStartWhenFree, job);
}

void Runs::Revoke(JobNumber job) {
  LeavePipeline(job);
  logv1::Event event;
  event.mutable_lease_revoked()->set_job(job);
  journal_.Emit(std::move(event));
}

void Runs::LeavePipeline(JobNumber job) {
  Pipeline& pipeline = pipelines_.at(db().runs().at(job).node);
  pipeline.ahead.erase(std::ranges::find(pipeline.ahead, job));
  --leases_ahead_;
  if (pipeline.ahead.empty()) pipeline.recalling = false;
}

std::optional<SessionId> Runs::SessionOf(NodeId node) const {
  const auto session = sessions_.find(db().nodes()[node].executor);
  return session == sessions_.end() ? std::nullopt : std::optional(session->second);
}

void Runs::Send(Order::Kind kind, JobNumber job) {
  const Run& run = db().runs().at(job);
  const Job& record = db().jobs().at(job);
  if (const std::optional<SessionId> session = SessionOf(run.node)) {
    journal_.Send({.kind = kind,
                   .session = *session,
                   .run = run.id,
                   .job = job,
                   .attempt = record.attempts + (run.phase == Run::Phase::kAhead ? 1 : 0),
                   .node = run.node,
                   .slot = record.shape + 1});
  }
}

}  // namespace armada
