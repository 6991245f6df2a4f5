#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/engine/admission.h"
#include "core/engine/forwards.h"
#include "core/engine/journal.h"
#include "core/engine/runs.h"

namespace armada {

// Decides what happens. Each command becomes events, which are applied at once and handed out by
// TakeOutput. It does no I/O, starts no thread and reads no clock, so the same seed, times and
// commands give the same log. Not thread-safe.
class Engine {
 public:
  Engine(JobDb db, std::unique_ptr<Scheduler> scheduler, std::uint64_t seed);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  const JobDb& db() const { return journal_.db(); }

  const Policy& policy() const { return scheduler_->policy(); }
  // Jobs keep the priority that their class had when they were submitted.
  void SetPolicy(Policy policy) { scheduler_->SetPolicy(std::move(policy)); }

  // The time of the commands that follow.
  void SetTime(Time now);

  // Judges a submit and changes nothing.
  Admission Check(Submission& submission);
  // Queues the jobs of a submit that was just checked, creating their queues if need be, and
  // rejects those that can never run. The ids are consecutive; this returns the first.
  Id Submit(Submission submission, const Admission& admission);

  // Both pass over jobs that have ended, and return how many had not. Cancel needs
  // !HasLeasesAhead(), since a job with such a lease could start at any moment. `in_bulk` is as in
  // logv1::CancelRequested.
  std::size_t Cancel(std::span<const JobNumber> jobs, const std::string& requestor,
                     const std::string& reason, bool in_bulk = false);
  std::size_t Reprioritize(std::span<const JobNumber> jobs, std::uint32_t priority,
                           const std::string& requestor);

  // Stops servers whose work is over. Whatever their exit codes, they end in `state`, which is
  // SUCCEEDED or FAILED. Those that are ending already are passed over. Needs !HasLeasesAhead().
  void Conclude(std::span<const JobNumber> jobs, api::JobState state, const std::string& reason);

  // Stops those of the jobs that hold room and are of a preemptible class, each with its whole
  // gang. They end as preempted and are never retried. Returns how many runs it stopped. Needs
  // !HasLeasesAhead(), since such a lease would take over room that is already given back.
  std::size_t Preempt(std::span<const JobNumber> jobs, const std::string& requestor,
                      const std::string& reason, bool in_bulk = false);

  // Takes jobs that have ended out of the history.
  void Prune(std::span<const JobNumber> jobs);

  void UpsertQueue(logv1::QueueUpserted queue);
  void DeleteQueue(const std::string& name);

  // A policy of the configuration hides one of the same name that is given here.
  void UpsertRetryPolicy(logv1::RetryPolicyUpserted retry_policy);
  // Also takes the name off every queue, unless the configuration has such a policy.
  void DeleteRetryPolicy(const std::string& name);

  // A node must be one of db().nodes().
  void SetCordon(logv1::CordonChanged cordon);
  // Forgets the nodes of an executor that is not connected, until it declares them again. Its runs
  // end as lost, and its cordons stay.
  void DeleteExecutor(const std::string& executor);

  void IssueJoinToken(logv1::JoinTokenIssued token);
  void RevokeJoinToken(const std::string& id);

  // Replaces an executor's nodes, and logs only what has changed. Queued jobs that no longer fit
  // anywhere stay, and say so.
  void DeclareNodes(logv1::NodesDeclared nodes);
  // Rejects those jobs, for when the nodes are not going to grow again.
  void RejectWhatCannotFit() { Reject(Readmit(db(), *scheduler_)); }

  void NoteMove(logv1::LogMoved move);
  // Logs a serialised armadad.spark.v1.Change, together with whatever else the command does.
  void NoteSparkChange(std::string change);

  // Ends every job as lost. For a log whose end is missing, where a queued job may have run.
  void AbandonJobs(const std::string& reason);

  // While paused, no job is leased or forwarded. Those that run go on.
  void SetPaused(bool paused) {
    paused_ = paused;
    forwards_.SetPaused(paused);
  }

  // One round of scheduling; true if another should follow at once. Leases ahead are recalled
  // unless `may_lease_ahead`.
  bool Schedule(bool may_lease_ahead);
  // How soon a round is needed even if nothing happens.
  std::optional<Duration> NextRoundDelay() const;

  // Empty unless the job is queued, waits for preempted jobs to stop, or is out of touch on a
  // remote.
  std::string WhyWaiting(JobNumber job);

  // For reports: `engine.scheduler().SchedulingReport(engine.runs().view())`.
  Scheduler& scheduler() { return *scheduler_; }
  Runs& runs() { return runs_; }
  Forwards& forwards() { return forwards_; }
  Output TakeOutput() { return journal_.Take(); }

 private:
  std::vector<JobNumber> Live(std::span<const JobNumber> jobs) const;
  void Reject(std::span<const Admission::Rejection> rejections);

  Journal journal_;
  std::unique_ptr<Scheduler> scheduler_;
  IdSource ids_;
  Runs runs_;
  Forwards forwards_;
  bool paused_ = false;
};

}  // namespace armada
