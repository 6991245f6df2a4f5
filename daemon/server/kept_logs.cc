#include "daemon/server/kept_logs.h"

#include "daemon/blobs/keys.h"

namespace armada {

Status RequireKeptLogs(ViewReader& views, BlobStore& blobs, const JobRow& job,
                       std::uint32_t attempt) {
  if (!HasEnded(job.state) || attempt == 0 || attempt > job.attempts) return OkStatus();
  // Files go in the order of their keys, so these are the first of the attempt's to go.
  ASSIGN_OR_RETURN(const bool has_error,
                   blobs.Has(JobLogKey(job.number, job.id, attempt, 0, /*standard_error=*/true)));
  ASSIGN_OR_RETURN(const bool has_output,
                   blobs.Has(JobLogKey(job.number, job.id, attempt, 0, /*standard_error=*/false)));
  if (has_error && has_output) return OkStatus();
  const StatusOr<RunRow> run = views.Run(job.number, attempt);
  if (absl::IsNotFound(run.status())) return NotFound("job {} was just pruned", job.id.Ulid());
  RETURN_IF_ERROR(run.status());
  if (run->started_us == 0 || run->detail.has_remote()) return OkStatus();
  if (run->outcome && run->outcome->logs() != v1::Outcome::LOGS_KEPT) return OkStatus();
  return NotFound(
      "the logs of job {} were pruned or deleted; to keep logs longer, raise retention.logs in the "
      "daemon's configuration",
      job.id.Ulid());
}

std::string WhyNeverSent(const RunRow& run) {
  return fmt::format(
      "executor {} speaks Armada's protocol, which carries no logs; read them in its cluster, with "
      "kubectl or Binoculars",
      run.executor);
}

std::optional<std::string> WhyLogsAreMissing(const RunRow& run) {
  if (!run.outcome || run.outcome->logs() != v1::Outcome::LOGS_NOT_SENT) return std::nullopt;
  if (run.started_us == 0) return std::nullopt;
  return fmt::format("some or all of the output of attempt {} never came from executor {}",
                     run.attempt, run.executor);
}

}  // namespace armada
