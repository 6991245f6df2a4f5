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
  summary.set_skip(job.skip);
  if (job.array != 0) summary.set_array_index(job.array_index);
  summary.set_array_item(job.array_item);
  if (job.supersedes) summary.set_supersedes(job.supersedes->Ulid());
  if (job.superseded_by) summary.set_superseded_by(job.superseded_by->Ulid());
  summary.set_executor(job.executor);
  summary.set_node(job.node);
  summary.set_remote(job.remote);
  summary.set_remote_id(job.remote_id);
  if (job.state == api::LEASED || job.state == api::PENDING) summary.set_waiting(job.waiting);
  return summary;
}

std::string FailureReason(const JobRow& job) {
  if (!HasEnded(job.state) || job.state == api::SUCCEEDED) return "";
  if (job.skip != v1::SKIP_UNSPECIFIED) return job.end_reason;
  if (job.state == api::CANCELLED) {
    return fmt::format("cancelled by {}{}{}", job.cancel_user,
                       job.cancel_reason.empty() ? "" : ": ", job.cancel_reason);
  }
  if (job.cancelled_us == 0 && !job.cancel_reason.empty()) return job.cancel_reason;  // Concluded.
  if (!job.outcome || job.end_reason.find(job.outcome->message()) != std::string::npos) {
    return job.end_reason;
  }
  // What ended the run, and then why there is no other.
  return job.outcome->message() + (job.end_reason.empty() ? "" : "; " + job.end_reason);
}

}  // namespace armada
