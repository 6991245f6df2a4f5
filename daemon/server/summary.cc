#include "daemon/server/summary.h"

#include <fmt/core.h>

namespace armada {

v1::JobSummary Summarize(const JobRow& job) {
  v1::JobSummary summary;
  summary.set_id(job.id.Ulid());
  summary.set_queue(job.queue);
  summary.set_job_set(job.job_set);
  summary.set_name(job.name);
  summary.set_state(job.state);
  summary.set_priority(job.priority);
  summary.set_attempts(job.attempts);
  summary.set_submitted_us(job.submitted_us);
  summary.set_started_us(job.started_us);
  if (job.outcome) *summary.mutable_outcome() = *job.outcome;
  if (HasEnded(job.state)) {
    // A run's end is logged late if the daemon was away.
    summary.set_ended_us(job.outcome ? job.outcome->ended_us() : job.changed_us);
  }
  summary.set_reason(FailureReason(job));
  return summary;
}

std::string FailureReason(const JobRow& job) {
  if (!HasEnded(job.state) || job.state == api::SUCCEEDED) return "";
  if (job.state == api::CANCELLED) {
    return fmt::format("cancelled by {}{}{}", job.cancel_user,
                       job.cancel_reason.empty() ? "" : ": ", job.cancel_reason);
  }
  if (!job.outcome || job.end_reason.find(job.outcome->message()) != std::string::npos) {
    return job.end_reason;
  }
  // What ended the run, and then why there is no other.
  return job.outcome->message() + (job.end_reason.empty() ? "" : "; " + job.end_reason);
}

}  // namespace armada
