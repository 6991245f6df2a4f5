#include "core/engine/engine.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/base/check.h"
#include "core/base/text.h"
#include "core/engine/dependencies.h"
#include "core/engine/node_changes.h"

namespace armada {

Engine::Engine(JobDb db, std::unique_ptr<Scheduler> scheduler, std::uint64_t seed)
    : journal_(std::move(db)),
      scheduler_(std::move(scheduler)),
      ids_(seed),
      runs_(journal_, *scheduler_, ids_),
      forwards_(journal_, *scheduler_, ids_) {}

void Engine::SetTime(Time now) {
  journal_.SetTime(now);
  forwards_.SetClock(now);
  runs_.SetClock(now);
}

Admission Engine::Check(Submission& submission) { return Admit(db(), *scheduler_, submission); }

Id Engine::Submit(Submission submission, const Admission& admission) {
  CHECK(admission.first_job == db().last_job() + 1 && !admission.stale,
        "the submit's check is stale");
  const Id first_id = ids_.NextUlid(journal_.now(), db().last_id());
  if (submission.groups.empty()) return first_id;

  logv1::Event opening;
  *opening.mutable_submit_opened() = std::move(submission.opening);
  journal_.Emit(opening);
  for (logv1::JobsHeld& hold : submission.holds) {
    logv1::Event event;
    *event.mutable_jobs_held() = std::move(hold);
    journal_.Emit(event);
  }
  for (logv1::JobsSubmitted& group : submission.groups) {
    if (db().FindQueue(group.queue()) == nullptr) {
      logv1::QueueUpserted queue;
      queue.set_name(group.queue());
      queue.set_priority_factor(1);
      UpsertQueue(std::move(queue));
    }
    group.set_first_id((first_id + (group.first_job() - admission.first_job)).Bytes());
    logv1::Event event;
    *event.mutable_jobs_submitted() = std::move(group);
    journal_.Emit(event);
  }
  Reject(admission.rejections);
  return first_id;
}

std::size_t Engine::Cancel(std::span<const JobNumber> jobs, const std::string& requestor,
                           const std::string& reason, bool in_bulk) {
  CHECK(!runs_.HasLeasesAhead(), "a cancel must wait for leases ahead to be recalled");
  const std::vector<JobNumber> live = Live(jobs);

  // A gang that has its places and has not been told to start must not start without a member.
  std::vector<JobNumber> affected = live;
  std::set<JobNumber> unstarted_gangs;
  for (const JobNumber number : live) {
    const Forward* forward = db().FindForward(number);
    const bool unstarted = forward != nullptr ? forward->runs == 0 : runs_.WaitsForRoom(number);
    const JobNumber gang = unstarted ? db().jobs().at(number).gang : 0;
    if (gang != 0 && unstarted_gangs.insert(gang).second) {
      std::ranges::copy(db().gang(gang).members, std::back_inserter(affected));
    }
  }
  if (!unstarted_gangs.empty()) affected = Live(affected);

  std::vector<JobNumber> requested;
  std::vector<JobNumber> queued;
  std::vector<JobNumber> running;
  std::vector<JobNumber> forwarded;
  std::map<JobNumber, Id> broken_gangs;
  for (const JobNumber number : affected) {
    if (const Run* run = db().FindRun(number)) {
      // Whoever asked first decides how it ends. The scheduler's preemption may lead to a retry.
      const bool by_hand = run->preempted && !db().preemptions().at(number).for_job;
      if (run->cancel_requested || by_hand) continue;
      running.push_back(number);
    } else if (const Forward* forward = db().FindForward(number)) {
      if (forward->cancel_requested) continue;
      forwarded.push_back(number);
    } else {
      queued.push_back(number);
      const Job& job = db().jobs().at(number);
      if (job.gang != 0 && db().gang(job.gang).WaitsComplete()) {
        broken_gangs.emplace(job.gang, job.id);
      }
    }
    requested.push_back(number);
  }

  // The rest of a complete gang would wait for ever for the member that goes.
  std::vector<Admission::Rejection> stranded;
  stranded.reserve(broken_gangs.size());
  for (const auto& [number, cancelled] : broken_gangs) {
    const Gang& gang = db().gang(number);
    stranded.push_back(
        {gang.members, fmt::format("job {} of its gang {} was cancelled", cancelled.Ulid(),
                                   Excerpt(gang.definition.id()))});
  }

  journal_.EmitFor(requested, [&](logv1::Event& event) {
    logv1::CancelRequested& request = *event.mutable_cancel_requested();
    request.set_requestor(requestor);
    request.set_reason(reason);
    request.set_in_bulk(in_bulk);
    return request.mutable_jobs();
  });
  for (const JobNumber number : running) runs_.Stop(number);
  forwards_.OnChanged(forwarded);
  journal_.EndJobs(queued, api::CANCELLED, "");
  Reject(stranded);
  return live.size();
}

void Engine::Conclude(std::span<const JobNumber> jobs, api::JobState state,
                      const std::string& reason) {
  CHECK(!runs_.HasLeasesAhead(), "a conclusion must wait for leases ahead to be recalled");
  std::vector<JobNumber> queued;
  std::vector<JobNumber> running;
  for (const JobNumber number : Live(jobs)) {
    if (const Run* run = db().FindRun(number)) {
      if (!run->cancel_requested && !run->preempted) running.push_back(number);
    } else if (db().FindForward(number) == nullptr) {
      queued.push_back(number);
    }
  }
  journal_.EmitFor(running, [&](logv1::Event& event) {
    logv1::CancelRequested& request = *event.mutable_cancel_requested();
    request.set_reason(reason);
    request.set_ends_as(state);
    return request.mutable_jobs();
  });
  for (const JobNumber number : running) runs_.Stop(number);
  journal_.EndJobs(queued, state, reason);
}

std::size_t Engine::Reprioritize(std::span<const JobNumber> jobs, std::uint32_t priority,
                                 const std::string& requestor) {
  const std::vector<JobNumber> live = Live(jobs);
  journal_.EmitFor(live, [&](logv1::Event& event) {
    logv1::JobsReprioritized& change = *event.mutable_jobs_reprioritized();
    change.set_priority(priority);
    change.set_requestor(requestor);
    return change.mutable_jobs();
  });
  forwards_.OnChanged(live);
  return live.size();
}

std::size_t Engine::Preempt(std::span<const JobNumber> jobs, const std::string& requestor,
                            const std::string& reason, bool in_bulk) {
  CHECK(!runs_.HasLeasesAhead(), "a preemption must wait for leases ahead to be recalled");
  std::vector<JobNumber> victims;
  std::set<JobNumber> gangs;
  for (const JobNumber number : jobs) {
    if (db().FindRun(number) == nullptr) continue;
    const Job& job = db().jobs().at(number);
    if (job.gang == 0) {
      if (db().shape(job.shape).preemptible) victims.push_back(number);
    } else if (db().gang(job.gang).preemptible && gangs.insert(job.gang).second) {
      std::ranges::copy(db().gang(job.gang).members, std::back_inserter(victims));
    }
  }
  victims = Live(victims);
  // One that the scheduler is preempting stays, since it could otherwise be retried. So does a
  // cancelled member of a gang, since the scheduler counts on a gang to hold all its room or none.
  std::erase_if(victims, [&](JobNumber job) {
    const Run& run = db().runs().at(job);
    if (run.preempted) return run.cancel_requested || !db().preemptions().at(job).for_job;
    return run.cancel_requested && db().jobs().at(job).gang == 0;
  });

  journal_.EmitFor(victims, [&](logv1::Event& event) {
    logv1::PreemptRequested& request = *event.mutable_preempt_requested();
    request.set_requestor(requestor);
    request.set_reason(reason);
    request.set_in_bulk(in_bulk);
    return request.mutable_jobs();
  });
  for (const JobNumber job : victims) runs_.Stop(job);
  return victims.size();
}

void Engine::Prune(std::span<const JobNumber> jobs) {
  for (const JobNumber job : jobs) CHECK(db().FindJob(job) == nullptr, "job {} is live", job);
  journal_.EmitFor(jobs,
                   [](logv1::Event& event) { return event.mutable_jobs_pruned()->mutable_jobs(); });
}

void Engine::UpsertQueue(logv1::QueueUpserted queue) {
  logv1::Event event;
  *event.mutable_queue_upserted() = std::move(queue);
  journal_.Emit(event);
}

void Engine::DeleteQueue(const std::string& name) {
  if (db().FindQueue(name) == nullptr) return;
  logv1::Event event;
  event.mutable_queue_deleted()->set_name(name);
  journal_.Emit(event);
}

void Engine::UpsertRetryPolicy(logv1::RetryPolicyUpserted retry_policy) {
  logv1::Event event;
  *event.mutable_retry_policy_upserted() = std::move(retry_policy);
  journal_.Emit(event);
}

void Engine::DeleteRetryPolicy(const std::string& name) {
  if (db().retry_policies().contains(name)) {
    logv1::Event event;
    event.mutable_retry_policy_deleted()->set_name(name);
    journal_.Emit(event);
  }
  if (policy().retries.policies.contains(name)) return;
  for (const Queue& queue : db().queues()) {
    if (!queue.exists || std::ranges::count(queue.settings.retry_policies(), name) == 0) continue;
    logv1::QueueUpserted detached = queue.settings;
    auto& names = *detached.mutable_retry_policies();
    names.erase(std::remove(names.begin(), names.end(), name), names.end());
    UpsertQueue(std::move(detached));
  }
}

void Engine::SetCordon(logv1::CordonChanged cordon) {
  const bool cordoned = cordon.has_node() ? db().node_cordons().contains(cordon.node())
                                          : db().executor_cordons().contains(cordon.executor());
  if (!cordoned && !cordon.cordoned()) return;
  logv1::Event event;
  *event.mutable_cordon_changed() = std::move(cordon);
  journal_.Emit(event);
}

void Engine::DeleteExecutor(const std::string& executor) {
  CHECK(!runs_.IsConnected(executor), "executor {} is deleted while it is connected", executor);
  logv1::NodesDeclared none;
  none.set_executor(executor);
  DeclareNodes(std::move(none));
  runs_.Abandon(executor);
  if (!db().epochs().contains(executor)) return;
  logv1::Event event;
  event.mutable_epoch_started()->set_executor(executor);
  journal_.Emit(event);
}

void Engine::DeclareNodes(logv1::NodesDeclared nodes) {
  NodeChanges changes = CompareNodes(db(), std::move(nodes));
  if (changes.event) {
    logv1::Event event;
    *event.mutable_nodes_declared() = *std::move(changes.event);
    journal_.Emit(event);
  }
  for (const auto& [node, foreign] : changes.loads) runs_.SetForeign(node, foreign);
}

void Engine::IssueJoinToken(logv1::JoinTokenIssued token) {
  logv1::Event event;
  *event.mutable_join_token_issued() = std::move(token);
  journal_.Emit(event);
}

void Engine::RevokeJoinToken(const std::string& id) {
  if (!db().join_tokens().contains(id)) return;
  logv1::Event event;
  event.mutable_join_token_revoked()->set_id(id);
  journal_.Emit(event);
}

void Engine::NoteMove(logv1::LogMoved move) {
  logv1::Event event;
  *event.mutable_log_moved() = std::move(move);
  journal_.Emit(event);
}

void Engine::NoteSparkChange(std::string change) {
  logv1::Event event;
  event.set_spark_changed(std::move(change));
  journal_.Emit(event);
}

void Engine::AbandonJobs(const std::string& reason) {
  // With no record of any run, each executor's new epoch ends those that it had.
  std::set<std::string> executors;
  for (const auto& [job, run] : db().runs()) executors.insert(db().nodes()[run.node].executor);
  for (const std::string& executor : executors) {
    runs_.Connect({.executor = executor, .epoch = ids_.NextUuid(journal_.now()).Bytes()});
  }
  std::vector<JobNumber> queued;
  for (const auto& [number, job] : db().jobs()) queued.push_back(number);
  std::ranges::sort(queued);
  journal_.EndJobs(queued, api::FAILED, reason);
}

bool Engine::Schedule(bool may_lease_ahead) {
  SettleHolds(journal_);
  const bool unfinished = runs_.Schedule(!paused_, may_lease_ahead);
  if (!unfinished) forwards_.WakeRemotes();
  return unfinished || !db().holds().due().empty();
}

std::optional<Duration> Engine::NextRoundDelay() const {
  const std::optional<Duration> for_runs = runs_.NextRoundDelay();
  const std::optional<Duration> for_forwards = forwards_.NextRoundDelay();
  if (!for_runs || !for_forwards) return for_runs ? for_runs : for_forwards;
  return std::min(for_runs, for_forwards);
}

std::string Engine::WhyWaiting(JobNumber job) {
  if (runs_.WaitsForRoom(job))
    return "it has a place, and starts once the preempted jobs there have stopped";
  if (!db().IsQueued(job)) return "";
  if (db().FindForward(job) != nullptr) return forwards_.Explain(job);
  if (paused_) return "the daemon is stopping";
  if (!db().departures().Has(job, db().jobs().at(job).gang)) {
    return scheduler_->WhyWaiting(runs_.view(), job);
  }
  if (db().IsAway(job)) return forwards_.Explain(job);
  return scheduler_->WhyWaiting(runs_.view(), job) + "; " + forwards_.Explain(job);
}

std::vector<JobNumber> Engine::Live(std::span<const JobNumber> jobs) const {
  std::vector<JobNumber> live;
  std::ranges::copy_if(jobs, std::back_inserter(live),
                       [&](JobNumber job) { return db().FindJob(job) != nullptr; });
  std::ranges::sort(live);
  live.erase(std::unique(live.begin(), live.end()), live.end());
  return live;
}

void Engine::Reject(std::span<const Admission::Rejection> rejections) {
  for (const Admission::Rejection& rejection : rejections) {
    journal_.EndJobs(Live(rejection.jobs), api::REJECTED, rejection.reason);
  }
}

}  // namespace armada
