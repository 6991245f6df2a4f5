#include "core/engine/mirror.h"

#include <utility>

#include <fmt/core.h>

#include "core/engine/retries.h"

namespace armada {
namespace {

using Kind = RemoteNews::Kind;

class Mirroring {
 public:
  Mirroring(const RemoteNews& news, const RetrySettings& retries, IdSource& ids, Journal& journal)
      : news_(news), job_(news.job), retries_(retries), ids_(ids), journal_(journal) {}

  void Apply() {
    switch (news_.kind) {
      case Kind::kAccepted:
        if (!forward().remote_id.empty()) return;
        return Change([&](logv1::ForwardChanged& change) { change.set_remote_id(news_.text); });
      case Kind::kRefused:
        if (forward().cancel_requested) return EndJob(api::CANCELLED, "");
        return EndJob(api::FAILED, fmt::format("refused by remote {}: {}", remote(), news_.text));
      case Kind::kHasPriority:
      case Kind::kNewPriority:
        return NotePriority();
      case Kind::kLeased:
        if (HasRun())
          Requeue(Unobserved(v1::CAUSE_LOST, "lost: the remote did not say how it ended"));
        return BeginRun();
      case Kind::kProgressed:
        return Progress();
      case Kind::kStarted:
        return Start();
      case Kind::kRequeued:
        if (HasRun()) Requeue(news_.outcome);
        return;
      case Kind::kEnded:
        return End();
      case Kind::kLost:
        // It may have run, or may yet, so no rule can retry it.
        if (HasRun()) EndRun(Unobserved(v1::CAUSE_LOST, news_.text));
        return EndJob(api::FAILED, news_.text);
    }
  }

 private:
  const JobDb& db() const { return journal_.db(); }
  const Forward& forward() const { return db().forwards().at(job_); }
  const std::string& remote() const { return db().TargetOf(job_).remote(); }
  bool HasRun() const { return forward().state != api::QUEUED; }
  std::int64_t When() const {
    return news_.time_us != 0 ? news_.time_us : ToMicros(journal_.now());
  }

  static v1::Outcome Unobserved(v1::Cause cause, const std::string& message) {
    v1::Outcome outcome;
    outcome.set_cause(cause);
    outcome.set_message(message);
    return outcome;
  }

  template <typename Fill>
  void Change(const Fill& fill) {
    logv1::Event event;
    event.mutable_forward_changed()->set_job(job_);
    fill(*event.mutable_forward_changed());
    journal_.Emit(event);
  }

  // A change that was made here has the last word until the remote shows it.
  void NotePriority() {
    const bool same = db().jobs().at(job_).priority == news_.priority;
    if (!same && !forward().priority_unknown && news_.kind == Kind::kNewPriority) {
      logv1::Event event;
      logv1::JobsReprioritized& change = *event.mutable_jobs_reprioritized();
      change.add_jobs(job_);
      change.set_priority(news_.priority);
      change.set_requestor(Requestor());
      journal_.Emit(event);
    } else if (!same || !forward().priority_unknown) {
      return;
    }
    Change([](logv1::ForwardChanged& change) { change.set_priority_known(true); });
  }

  std::string Requestor() const {
    return fmt::format("{} on remote {}", news_.requestor.empty() ? "somebody" : news_.requestor,
                       remote());
  }

  void BeginRun() {
    Change([&](logv1::ForwardChanged& change) {
      logv1::ForwardChanged::Run& run = *change.mutable_leased();
      run.set_id(ids_.NextUuid(journal_.now()).Bytes());
      run.set_attempt(db().jobs().at(job_).attempts + 1);
      v1::RunDetail::Remote& place = *run.mutable_detail()->mutable_remote();
      place = news_.detail.remote();
      place.set_name(remote());
      place.set_job_id(forward().remote_id);
      place.set_attempt(forward().runs + 1);
      place.set_queue(db().TargetOf(job_).queue());
    });
  }

  void Progress() {
    if (!HasRun()) BeginRun();
    if (news_.detail.ByteSizeLong() == 0) return;
    logv1::Event event;
    event.mutable_run_progressed()->set_job(job_);
    *event.mutable_run_progressed()->mutable_detail() = news_.detail;
    journal_.Emit(event);
  }

  void Start() {
    Progress();
    if (forward().state == api::RUNNING) return;
    logv1::Event event;
    event.mutable_run_started()->set_job(job_);
    event.mutable_run_started()->set_started_us(When());
    journal_.Emit(event);
  }

  void EndRun(v1::Outcome outcome) {
    outcome.set_ended_us(When());
    logv1::Event event;
    event.mutable_run_ended()->set_job(job_);
    *event.mutable_run_ended()->mutable_outcome() = std::move(outcome);
    journal_.Emit(event);
  }

  void Requeue(v1::Outcome outcome) {
    EndRun(std::move(outcome));
    Change([](logv1::ForwardChanged& change) { change.set_requeued(true); });
  }

  void EndJob(api::JobState state, const std::string& reason) {
    journal_.EndJobs({&job_, 1}, state, reason);
  }

  void End() {
    if (news_.state == api::CANCELLED) return EndAsCancelled();
    if (news_.state == api::REJECTED && !HasRun()) {
      if (forward().cancel_requested) return EndJob(api::CANCELLED, "");
      return EndJob(api::REJECTED, fmt::format("by remote {}: {}", remote(), news_.text));
    }
    // A remote that gives up on a job which it had queued again has no run to end.
    if (news_.state != api::SUCCEEDED && !HasRun() && forward().runs > 0) {
      return EndJob(news_.state, news_.text);
    }
    Progress();
    v1::Outcome outcome = news_.outcome;
    if (news_.state != api::SUCCEEDED) Categorize(retries_, outcome);
    EndRun(outcome);
    if (news_.state == api::SUCCEEDED || !Retry(outcome)) EndJob(news_.state, "");
  }

  void EndAsCancelled() {
    if (!forward().cancel_requested) {
      logv1::Event event;
      logv1::CancelRequested& request = *event.mutable_cancel_requested();
      request.add_jobs(job_);
      request.set_requestor(Requestor());
      request.set_reason(news_.text);
      request.set_in_bulk(true);
      journal_.Emit(event);
    }
    if (HasRun()) EndRun(Unobserved(v1::CAUSE_STOPPED, "stopped"));
    EndJob(api::CANCELLED, "");
  }

  // The job comes back, and takes its route from the start.
  bool Retry(const v1::Outcome& outcome) {
    const Job& job = db().jobs().at(job_);
    // Armada's scheduler does not always say for which job.
    const bool by_hand = outcome.cause() == v1::CAUSE_PREEMPTED &&
                         outcome.preempting_job_id().empty() &&
                         !outcome.message().starts_with("Preempted by scheduler");
    if (job.gang != 0 || by_hand || forward().cancel_requested) return false;
    auto retry = DecideRetry(retries_, PolicyOf(retries_, db(), db().queues()[job.queue]),
                             db().shape(job.shape).definition, kNoNode, outcome);
    if (!retry) return false;
    logv1::Event event;
    event.mutable_job_requeued()->set_job(job_);
    *event.mutable_job_requeued()->mutable_shape() = std::move(retry->shape);
    journal_.Emit(event);
    return true;
  }

  const RemoteNews& news_;
  const JobNumber job_;
  const RetrySettings& retries_;
  IdSource& ids_;
  Journal& journal_;
};

}  // namespace

void Mirror(const RemoteNews& news, const RetrySettings& retries, IdSource& ids, Journal& journal) {
  Mirroring(news, retries, ids, journal).Apply();
}

}  // namespace armada
