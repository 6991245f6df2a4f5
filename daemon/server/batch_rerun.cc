// armadad.v1.Batch/RerunJobs

#include <numeric>
#include <utility>

#include <absl/hash/hash.h>

#include "core/base/text.h"
#include "core/spec/limits.h"
#include "daemon/server/backend.h"
#include "daemon/server/deduplication.h"
#include "daemon/server/hold_planner.h"
#include "daemon/server/job_listing.h"
#include "daemon/server/rerun.h"

namespace armada {
namespace {

// The engine would create any that is gone.
Status RequireQueues(const JobDb& db, const Caller& caller, const Submission& submission) {
  for (const logv1::JobsSubmitted& group : submission.groups) {
    if (db.FindQueue(group.queue()) != nullptr || caller.Has(Permission::kCreateQueue)) continue;
    return Error(StatusCode::kPermissionDenied,
                 "could not find queue '{}' any more; ask for it to be created again",
                 group.queue());
  }
  return OkStatus();
}

Status Queue(const Backend& backend, const Caller& caller, const v1::RerunJobsRequest& request) {
  for (int tries = 0; tries < kTriesWithStaleHolds; ++tries) {
    Submission submission;
    submission.opening.set_submit_id(request.submit_id());
    submission.opening.set_owner(caller.user);
    submission.opening.set_from_network(!caller.local);
    RETURN_IF_ERROR(backend.views.Read(
        [&](ViewReader& views) { return PlanRerun(backend, views, caller, request, submission); }));
    bool stale = false;
    Status allowed;
    // A job that can never run is rejected, so that it does not keep the others from their rerun.
    RETURN_IF_ERROR(backend.engine.Execute([&](Engine& engine) {
      allowed = RequireQueues(engine.db(), caller, submission);
      if (!allowed.ok()) return;
      const Admission admission = engine.Check(submission);
      stale = admission.stale;
      if (!stale) engine.Submit(std::move(submission), admission);
    }));
    if (!stale) return allowed;
  }
  return StaleHoldsError();
}

OpenedStream RerunJobs(const Backend& backend, const Caller& caller,
                       const v1::RerunJobsRequest& request, const Waker&) {
  if (request.submit_id().empty() || request.submit_id().size() > kMaxSubmitIdBytes) {
    return InvalidArgument("a rerun needs a submit id of 1 to {} bytes", kMaxSubmitIdBytes);
  }
  const std::shared_ptr<void> claim =
      backend.claims.Claim({kHistoryClaim, absl::HashOf(request.submit_id())});
  std::optional<SubmitRow> stored;
  const auto find = [&](ViewReader& views) {
    ASSIGN_OR_RETURN(stored, views.FindSubmit(request.submit_id()));
    return OkStatus();
  };
  RETURN_IF_ERROR(backend.views.Read(find));
  if (!stored) {
    RETURN_IF_ERROR(Queue(backend, caller, request));
    RETURN_IF_ERROR(backend.views.Read(find));
  }
  if (!stored) return StreamOf({});
  if (stored->owner != caller.user || stored->from_network == caller.local) {
    return InvalidArgument("the submit id {} was used before for other jobs; choose a new one",
                           Excerpt(request.submit_id()));
  }
  std::vector<JobNumber> jobs(stored->job_count);
  std::iota(jobs.begin(), jobs.end(), stored->first_job);
  return ListingOf(backend.views, std::move(jobs));
}

}  // namespace

void AddBatchRerun(Router& router, const Backend& backend) {
  router.AddStream<v1::RerunJobsRequest>("/armadad.v1.Batch/RerunJobs",
                                         std::bind_front(RerunJobs, backend));
}

}  // namespace armada
