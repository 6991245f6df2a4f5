#include "core/engine/runs.h"

#include <algorithm>
#include <utility>

#include <absl/container/flat_hash_set.h>

#include "core/base/check.h"
#include "core/base/text.h"
#include "core/engine/dependencies.h"
#include "core/engine/retries.h"

namespace armada {
namespace {

constexpr const char* kNeverStarted = "stopped before it started";

void Describe(JobNumber job, Id run, NodeId node, std::uint32_t attempt, logv1::Lease& lease) {
  lease.set_job(job);
  lease.set_run(run.Bytes());
  lease.set_node(node);
  lease.set_attempt(attempt);
}

v1::Outcome Unobserved(v1::Cause cause, const std::string& message, Time now) {
  v1::Outcome outcome;
  outcome.set_cause(cause);
  outcome.set_message(message);
  outcome.set_ended_us(ToMicros(now));
  return outcome;
}

v1::Outcome Lost(const std::string& message, bool elsewhere, Time now) {
  v1::Outcome outcome = Unobserved(v1::CAUSE_LOST, message, now);
  if (elsewhere) outcome.set_logs(v1::Outcome::LOGS_NOT_SENT);
  return outcome;
}

std::string ReasonOf(const JobDb& db, const Plan::Preemption& preemption) {
  const Job& taker = db.jobs().at(preemption.for_job);
  const char* ground = "which has a higher priority class";
  if (preemption.ground == Plan::Preemption::Ground::kAway) {
    ground = "which is at home on the node where this was a guest";
  } else if (preemption.ground == Plan::Preemption::Ground::kFairShare) {
    ground = "since this job's queue was over its fair share";
  }
  return fmt::format("preempted for job {} of queue {}, {}", taker.id.Ulid(),
                     db.queues()[taker.queue].name, ground);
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
  sessions_[state.executor] = {state.session, state.takes_leases_ahead};
  online_as_of_.reset();
  absl::flat_hash_set<Id> observed;
  for (const RunReport& report : state.runs) observed.insert(report.run);
  for (const RunReport& report : state.runs) Observe(state.executor, state.session, report);

  const bool same_epoch = db().EpochOf(state.executor) == state.epoch;
  for (const JobNumber job : JobsOn(state.executor)) {
    const Run run = db().runs().at(job);
    const bool unwanted = run.cancel_requested || run.preempted;
    if (gate_.Holds(job)) continue;  // No order to start it has gone out.
    if (observed.contains(run.id)) {
      if (unwanted) Stop(job);
    } else if (!same_epoch || run.phase == Run::Phase::kRunning || run.has_pod) {
      if (run.phase == Run::Phase::kAhead) Lease({job, run.node});
      End(job, Lost(run.has_pod ? "lost: its pod was deleted while its executor was away"
                                : "lost: the machine restarted, or the record of its runs was "
                                  "destroyed",
                    !state.takes_leases_ahead, journal_.now()));
    } else if (run.phase == Run::Phase::kAhead) {
      Revoke(job);
    } else if (unwanted) {
      End(job, Unobserved(v1::CAUSE_STOPPED, kNeverStarted, journal_.now()));
    } else {
      gate_.Add(job);
    }
  }
  StartAdmitted();

  if (same_epoch) return;
  logv1::Event event;
  event.mutable_epoch_started()->set_executor(state.executor);
  event.mutable_epoch_started()->set_epoch(state.epoch);
  journal_.Emit(event);
}

void Runs::Disconnect(SessionId session) {
  std::erase_if(sessions_, [&](const auto& entry) { return entry.second.id == session; });
  online_as_of_.reset();
}

void Runs::Abandon(const std::string& executor) {
  EndRunsOf(executor, Lost("lost: its executor was deleted", /*elsewhere=*/true, journal_.now()));
}

void Runs::Expire(const std::string& executor, Duration lease) {
  v1::Outcome outcome =
      Lost(fmt::format("lost: executor {} was silent for longer than its lease of {}", executor,
                       HumanDuration(lease)),
           /*elsewhere=*/true, journal_.now());
  outcome.set_lease_expired(true);
  EndRunsOf(executor, outcome);
}

void Runs::EndRunsOf(const std::string& executor, const v1::Outcome& outcome) {
  for (const JobNumber job : JobsOn(executor)) {
    const Run& run = db().runs().at(job);
    if (run.phase == Run::Phase::kAhead) Lease({job, run.node});
    End(job, outcome);
  }
  StartAdmitted();
}

std::vector<JobNumber> Runs::JobsOn(const std::string& executor) const {
  std::vector<JobNumber> jobs;
  for (const auto& [job, run] : db().runs()) {
    if (db().nodes()[run.node].executor == executor) jobs.push_back(job);
  }
  std::ranges::sort(jobs);
  return jobs;
}

void Runs::Report(SessionId session, std::span<const RunReport> reports) {
  const auto reporter = std::ranges::find_if(
      sessions_, [&](const auto& entry) { return entry.second.id == session; });
  if (reporter == sessions_.end()) return;
  for (const RunReport& report : reports) Observe(reporter->first, session, report);
  StartAdmitted();
}

void Runs::Observe(const std::string& executor, SessionId session, const RunReport& report) {
  std::optional<JobNumber> job = db().FindJobOfRun(report.run);
  // An executor has no say in another's runs, nor in one that it has not been told to start.
  if (job && (db().nodes()[db().runs().at(*job).node].executor != executor || gate_.Holds(*job))) {
    job.reset();
  }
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
  if (run.phase == Run::Phase::kAhead) Lease({*job, run.node});
  if (report.detail) {
    logv1::Event event;
    event.mutable_run_progressed()->set_job(*job);
    *event.mutable_run_progressed()->mutable_detail() = *report.detail;
    journal_.Emit(event);
  }
  if (report.started_us != 0 && run.phase != Run::Phase::kRunning) {
    logv1::Event event;
    event.mutable_run_started()->set_job(*job);
    event.mutable_run_started()->set_started_us(report.started_us);
    journal_.Emit(event);
  }
  if (report.outcome) End(*job, *report.outcome);
}

void Runs::End(JobNumber job, v1::Outcome outcome) {
  const Run run = db().runs().at(job);
  const bool concluded = run.ends_as != api::CANCELLED;
  if (run.ends_as == api::SUCCEEDED) {
    // How a server took the order to stop says nothing of its work.
    outcome.set_cause(v1::CAUSE_EXITED);
    outcome.set_exit_code(0);
    outcome.clear_signal();
    outcome.clear_message();
    outcome.clear_containers();
  }
  // A job that finished its work before the order to stop reached it did succeed.
  const bool succeeded = outcome.cause() == v1::CAUSE_EXITED && outcome.exit_code() == 0;
  if (outcome.cause() == v1::CAUSE_RETURNED && run.phase == Run::Phase::kRunning) {
    outcome.set_cause(v1::CAUSE_LOST);  // Whatever its executor says, it has run.
  }
  if (!run.cancel_requested && !run.preempted) NoteHealth(run.node, outcome);
  if (!succeeded && !run.cancel_requested) {
    if (run.preempted) {
      const Preemption& preemption = db().preemptions().at(job);
      outcome.set_cause(v1::CAUSE_PREEMPTED);
      outcome.set_message(preemption.reason.empty() ? "preempted on request" : preemption.reason);
      if (preemption.for_job) outcome.set_preempting_job_id(preemption.for_job->Ulid());
    }
    Categorize(scheduler_.policy().retries, outcome);
  }

  logv1::Event event;
  event.mutable_run_ended()->set_job(job);
  *event.mutable_run_ended()->mutable_outcome() = std::move(outcome);
  journal_.Emit(event);
  gate_.OnRunEnded(job, run.node);
  if (concluded) {
    journal_.EndJobs({&job, 1}, static_cast<api::JobState>(run.ends_as), "");
  } else if (succeeded || run.cancel_requested) {
    journal_.EndJobs({&job, 1}, succeeded ? api::SUCCEEDED : api::CANCELLED, "");
  } else {
    RetryOrEnd(job, run.node, event.run_ended().outcome());
  }
  NotePace(run.node);
}

void Runs::NoteHealth(NodeId node, const v1::Outcome& outcome) {
  switch (outcome.cause()) {
    case v1::CAUSE_EXITED:
    case v1::CAUSE_SIGNAL:
    case v1::CAUSE_FAILED_TO_START:
    case v1::CAUSE_EVICTED:
      break;
    case v1::CAUSE_RETURNED:
      if (outcome.attempted()) break;
      return;
    default:
      return;  // The job's own limits, or the loss of a whole executor, say nothing of a node.
  }
  const bool failed = outcome.cause() != v1::CAUSE_EXITED || outcome.exit_code() != 0;
  if (health_.OnRunEnded(scheduler_.policy().set_aside, node, failed, connected_nodes_, clock_)) {
    online_as_of_.reset();
  }
}

void Runs::Pardon(NodeId node) {
  if (health_.Pardon(node)) online_as_of_.reset();
}

void Runs::SetForeign(NodeId node, std::span<const logv1::Amount> amounts) {
  Resources load;
  for (const logv1::Amount& amount : amounts) {
    const auto name = std::ranges::find(db().resource_names(), amount.resource());
    if (name == db().resource_names().end()) continue;
    load.Set(name - db().resource_names().begin(), amount.amount());
  }
  if (std::ranges::equal(load.amounts(), foreign(node).amounts())) return;
  if (node >= foreign_.size()) foreign_.resize(node + 1);
  foreign_[node] = std::move(load);
  ++foreign_version_;
}

void Runs::RetryOrEnd(JobNumber job, NodeId node, const v1::Outcome& outcome) {
  const Job& record = db().jobs().at(job);
  const Queue& queue = db().queues()[record.queue];
  std::string reason;
  std::optional<Retry> retry;
  const bool preempted = outcome.cause() == v1::CAUSE_PREEMPTED;
  const bool by_hand = preempted && outcome.preempting_job_id().empty();
  if (record.gang == 0 && !by_hand) {
    const RetrySettings& settings = scheduler_.policy().retries;
    const logv1::Shape& shape = db().shape(record.shape).definition;
    retry = DecideReturn(settings, shape, node, outcome);
    if (!retry)
      retry = DecideRetry(settings, PolicyOf(settings, db(), queue), shape, node, outcome);
  }
  if (retry && retry->changed) {
    const auto never = scheduler_.WhyNever(db(), {{&retry->shape}, "", queue.name});
    if (never && retry->shape.has_route()) {
      retry->shape.mutable_route()->clear_here_first();
    } else if (never) {
      reason = fmt::format("{}; not retried, because then {}", outcome.message(), *never);
      retry.reset();
    }
  }
  if (!retry) {
    journal_.EndJobs({&job, 1}, preempted ? api::PREEMPTED : api::FAILED, reason);
    return;
  }
  logv1::Event event;
  event.mutable_job_requeued()->set_job(job);
  *event.mutable_job_requeued()->mutable_shape() = std::move(retry->shape);
  journal_.Emit(event);
}

void Runs::Stop(JobNumber job) {
  if (gate_.Holds(job)) {
    End(job, Unobserved(v1::CAUSE_STOPPED, kNeverStarted, journal_.now()));
  } else {
    Send(Order::Kind::kStop, job);
  }
}

void Runs::Lend(std::uint64_t key, Loan loan) {
  AddAncestors(db(), loan.awaited);
  loans_[key] = std::move(loan);
}

View Runs::view() {
  if (health_.PardonDue(clock_)) online_as_of_.reset();
  if (online_as_of_ != db().nodes_version()) RefreshOnline();
  AddLoansToView();
  return {db(),
          online_,
          awaited_,
          lenders_,
          journal_.now(),
          !HasLeasesAhead(),
          health_.nodes(),
          foreign_,
          foreign_version_};
}

void Runs::RefreshOnline() {
  online_.resize(db().nodes().size());
  for (NodeId node = 0; node < online_.size(); ++node) {
    online_[node] = db().nodes()[node].present && SessionOf(node) != nullptr ? 1 : 0;
  }
  connected_nodes_ = std::ranges::count(online_, 1);
  for (const NodeId node : health_.nodes()) online_[node] = 0;
  online_as_of_ = db().nodes_version();
}

void Runs::AddLoansToView() {
  awaited_.clear();
  lenders_.clear();
  absl::flat_hash_set<Id> counted;  // One run can wait in several calls.
  for (auto& [key, loan] : loans_) {
    std::deque<JobNumber>& jobs = loan.awaited;
    while (!jobs.empty() && db().FindJob(jobs.front()) == nullptr) jobs.pop_front();
    const std::optional<JobNumber> lender = db().FindJobOfRun(loan.run);
    if (!lender || db().IsQueued(*lender) || (jobs.empty() && !loan.open_ended)) continue;
    if (db().runs().at(*lender).preempted) continue;
    if (counted.insert(loan.run).second) lenders_.push_back(*lender);

    // One job at a time goes ahead of its turn, which is enough for the lender to make progress.
    const bool progressing = std::ranges::any_of(db().runs(), [&](const auto& entry) {
      return entry.second.phase != Run::Phase::kAhead && entry.first != *lender &&
             std::ranges::binary_search(jobs, entry.first);
    });
    if (progressing) continue;
    const auto next = std::ranges::find_if(jobs, [&](JobNumber job) {
      return db().IsQueued(job) && !db().IsHeld(job) && !db().IsAway(job);
    });
    if (next != jobs.end()) awaited_.push_back(*next);
  }
}

bool Runs::Schedule(bool may_lease, bool may_lease_ahead) {
  const View current = view();
  may_lease = may_lease && !MayPlaceTwice();
  Plan plan = may_lease ? scheduler_.Schedule(current) : Plan();
  if (HasLeasesAhead()) AvoidMovingHeads(plan.placements);
  wake_at_ = plan.wake_at;
  for (const Plan::Preemption& preemption : plan.preemptions) Preempt(preemption);
  for (const Plan::Placement& placement : plan.placements) {
    Lease(placement);
    gate_.Add(placement.job);
  }
  StartAdmitted();

  pacing_ = may_lease_ahead;
  RefillPipelines(current, may_lease && may_lease_ahead);
  return plan.unfinished;
}

void Runs::Preempt(const Plan::Preemption& preemption) {
  logv1::Event event;
  logv1::PreemptRequested& request = *event.mutable_preempt_requested();
  if (const JobNumber gang = db().jobs().at(preemption.job).gang; gang != 0) {
    for (const JobNumber member : db().gang(gang).members) request.add_jobs(member);
  } else {
    request.add_jobs(preemption.job);
  }
  request.set_for_job(db().jobs().at(preemption.for_job).id.Bytes());
  request.set_reason(ReasonOf(db(), preemption));
  journal_.Emit(event);
  for (const JobNumber job : request.jobs()) Stop(job);
}

void Runs::StartAdmitted() {
  for (const JobNumber job : gate_.Admit(db(), foreign_)) Send(Order::Kind::kStart, job);
}

void Runs::Lease(const Plan::Placement& placement) {
  const auto& [job, node, away_priority] = placement;
  const Run* ahead = HasLeasesAhead() ? db().FindRun(job) : nullptr;
  CHECK(ahead == nullptr || ahead->node == node, "job {} is leased to two nodes", placement.job);
  const Id run = ahead != nullptr ? ahead->id : ids_.NextUuid(journal_.now());
  if (ahead != nullptr) LeavePipeline(job);
  logv1::Lease& lease = *lease_event_.mutable_run_leased();
  lease.Clear();
  Describe(job, run, node, db().jobs().at(job).attempts + 1, lease);
  if (away_priority) lease.set_away_priority(*away_priority);
  journal_.Emit(lease_event_);
}

void Runs::LeaseAhead(JobNumber job, NodeId node) {
  logv1::Event event;
  Describe(job, ids_.NextUuid(journal_.now()), node, db().jobs().at(job).attempts + 1,
           *event.mutable_leased_ahead());
  journal_.Emit(event);
  pipelines_.at(node).ahead.push_back(job);
  ++leases_ahead_;
  Send(Order::Kind::kStartWhenFree, job);
}

const Runs::Session* Runs::SessionOf(NodeId node) const {
  const auto session = sessions_.find(db().nodes()[node].executor);
  return session == sessions_.end() ? nullptr : &session->second;
}

void Runs::Send(Order::Kind kind, JobNumber job) {
  const Run& run = db().runs().at(job);
  const Session* session = SessionOf(run.node);
  if (session == nullptr) return;
  const Job& record = db().jobs().at(job);
  const Shape& shape = db().shape(record.shape);
  journal_.Send({.kind = kind,
                 .session = session->id,
                 .run = run.id,
                 .job = job,
                 .attempt = record.attempts + (run.phase == Run::Phase::kAhead ? 1 : 0),
                 .node = run.node,
                 .node_key = db().nodes()[run.node].definition.key(),
                 .slot = record.shape + 1,
                 .memory_growth = std::max(1.0, shape.definition.memory_growth()),
                 .preemptible = shape.preemptible,
                 .guest = run.away});
}

}  // namespace armada
