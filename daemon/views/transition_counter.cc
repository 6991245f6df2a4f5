#include "daemon/views/transition_counter.h"

#include <algorithm>

namespace armada {
namespace {

Transition TransitionToEnd(api::JobState state) {
  switch (state) {
    case api::SUCCEEDED:
      return Transition::kSucceeded;
    case api::CANCELLED:
      return Transition::kCancelled;
    case api::PREEMPTED:
      return Transition::kPreempted;
    case api::REJECTED:
      return Transition::kRejected;
    default:
      return Transition::kFailed;
  }
}

}  // namespace

Status TransitionCounter::Count(const armadad::log::v1::Event& event, std::int64_t time_us) {
  using Event = armadad::log::v1::Event;
  switch (event.kind_case()) {
    case Event::kJobsSubmitted: {
      Transitions::Counts& counts = transitions_.by_queue[event.jobs_submitted().queue()];
      counts[{Transition::kSubmitted, v1::CAUSE_UNSPECIFIED}] += event.jobs_submitted().jobs_size();
      return OkStatus();
    }
    case Event::kRunLeased:
      return Add(event.run_leased().job(), Transition::kLeased);
    case Event::kRunStarted:
      return AddStart(event.run_started().job(), time_us);
    case Event::kRunEnded:
      causes_[event.run_ended().job()] = event.run_ended().outcome().cause();
      return OkStatus();
    case Event::kJobRequeued:
      return Add(event.job_requeued().job(), Transition::kRequeued);
    case Event::kJobsForwarded:
      return AddAll(event.jobs_forwarded().jobs(), Transition::kForwarded);
    case Event::kForwardChanged: {
      const auto& change = event.forward_changed();
      if (change.requeued()) return Add(change.job(), Transition::kRequeued);
      return change.has_leased() ? Add(change.job(), Transition::kLeased) : OkStatus();
    }
    case Event::kJobsEnded:
      return AddAll(event.jobs_ended().jobs(), TransitionToEnd(event.jobs_ended().state()));
    default:
      return OkStatus();
  }
}

Status TransitionCounter::Add(JobNumber job, Transition transition) {
  ASSIGN_OR_RETURN(const JobChanges::Job* row, jobs_.Read(job));
  Transitions::Counts*& counts = counts_of_set_[row->job_set];
  if (counts == nullptr) {
    std::string queue;
    RETURN_IF_ERROR(db_.Query(
        "SELECT queue FROM job_sets WHERE id = ?", [&](sqlite::Row set) { queue = set.String(); },
        row->job_set));
    counts = &transitions_.by_queue[queue];
  }
  const auto ended = causes_.extract(job);
  const bool has_cause =
      ended && (transition == Transition::kFailed || transition == Transition::kRequeued);
  ++(*counts)[{transition, has_cause ? ended.mapped() : v1::CAUSE_UNSPECIFIED}];
  return OkStatus();
}

Status TransitionCounter::AddAll(const google::protobuf::RepeatedField<JobNumber>& jobs,
                                 Transition transition) {
  for (const JobNumber job : jobs) RETURN_IF_ERROR(Add(job, transition));
  return OkStatus();
}

Status TransitionCounter::AddStart(JobNumber number, std::int64_t time_us) {
  const auto since = [&](std::int64_t then_us) {
    return std::max(Duration(time_us - then_us), Duration::zero());
  };
  ASSIGN_OR_RETURN(const JobChanges::Job* job, jobs_.Read(number));
  const std::uint32_t attempt = job->attempts;
  std::int64_t leased_us = job->changed_us;
  if (job->state != api::LEASED) {  // It has had a pod since.
    RETURN_IF_ERROR(jobs_.Flush());
    ASSIGN_OR_RETURN(
        leased_us,
        db_.QueryInt("SELECT leased_us FROM runs WHERE job = ? AND attempt = ?", number, attempt));
  }
  transitions_.lease_to_start.push_back(since(leased_us));
  if (attempt == 1) {
    ASSIGN_OR_RETURN(const std::int64_t submitted_us,
                     db_.QueryInt("SELECT submitted_us FROM jobs WHERE number = ?", number));
    transitions_.submit_to_start.push_back(since(submitted_us));
  }
  return Add(number, Transition::kRunning);
}

}  // namespace armada
