#include "daemon/server/kept_logs.h"

#include "daemon/blobs/keys.h"
#include "daemon/server/armada_forms.h"

namespace armada {

Status RequireKeptLogs(ViewReader& views, BlobStore& blobs, const JobRow& job,
                       std::uint32_t attempt) {
  const auto has_logs = [&](std::size_t container) {
    return blobs.Has(JobLogKey(job.number, job.id, attempt, container, false)) &&
           blobs.Has(JobLogKey(job.number, job.id, attempt, container, true));
  };
  if (!HasEnded(job.state) || attempt == 0 || attempt > job.attempts || has_logs(0)) {
    return OkStatus();
  }
  const StatusOr<RunRow> run = views.Run(job.number, attempt);
  if (absl::IsNotFound(run.status())) return NotFound("job {} was just pruned", job.id.Ulid());
  RETURN_IF_ERROR(run.status());
  if (run->started_us == 0) return OkStatus();

  if (run->outcome && run->outcome->cause() == v1::CAUSE_FAILED_TO_START) {
    // The first container may be the one that did not start.
    ASSIGN_OR_RETURN(const api::JobSubmitRequestItem item, ReadSpec(views, job.spec));
    const int count = item.pod_spec().initcontainers_size() + item.pod_spec().containers_size();
    for (int container = 1; container < count; ++container) {
      if (has_logs(container)) return OkStatus();
    }
  }
  return NotFound(
      "the logs of job {} were pruned; to keep logs longer, raise retention.logs in the daemon's "
      "configuration",
      job.id.Ulid());
}

}  // namespace armada
