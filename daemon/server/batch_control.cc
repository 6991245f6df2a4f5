// armadad.v1.Batch/CancelJobs and ReprioritizeJobs

#include <cmath>

#include "core/spec/job_spec.h"
#include "daemon/server/backend.h"
#include "daemon/server/selection.h"
#include "daemon/server/summary.h"

namespace armada {
namespace {

constexpr std::size_t kMaxReasonBytes = 1000;
constexpr int kEndedReported = 1000;

StatusOr<std::vector<JobNumber>> LiveJobs(const Backend& backend, const v1::JobSelector& selector,
                                          v1::ChangeReply& reply) {
  SelectedJobs selection;
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(selection, Select(views, selector));
    for (const JobNumber number : selection.ended) {
      if (!selector.submit_id().empty() || reply.already_ended_size() == kEndedReported) break;
      ASSIGN_OR_RETURN(const JobRow job, views.Job(number));
      *reply.add_already_ended() = Summarize(job);
    }
    return OkStatus();
  }));
  return std::move(selection.live);
}

StatusOr<v1::ChangeReply> CancelSelected(const Backend& backend, const Caller& caller,
                                         const v1::CancelJobsRequest& request) {
  if (request.reason().size() > kMaxReasonBytes) {
    return InvalidArgument("a reason has at most {} bytes; shorten it", kMaxReasonBytes);
  }
  v1::ChangeReply reply;
  ASSIGN_OR_RETURN(const std::vector<JobNumber> jobs, LiveJobs(backend, request.jobs(), reply));
  RETURN_IF_ERROR(backend.engine.ExecuteAfterRecall([&](Engine& engine) {
    reply.set_changed(engine.Cancel(jobs, caller.user, request.reason()));
  }));
  return reply;
}

StatusOr<v1::ChangeReply> Reprioritize(const Backend& backend, const Caller& caller,
                                       const v1::ReprioritizeJobsRequest& request) {
  if (!std::isfinite(request.priority())) return InvalidArgument("the priority must be a number");
  v1::ChangeReply reply;
  ASSIGN_OR_RETURN(const std::vector<JobNumber> jobs, LiveJobs(backend, request.jobs(), reply));
  RETURN_IF_ERROR(backend.engine.ExecuteAfterRecall([&](Engine& engine) {
    reply.set_changed(
        engine.Reprioritize(jobs, NormalizePriority(request.priority()), caller.user));
  }));
  return reply;
}

}  // namespace

void AddBatchControl(Router& router, const Backend& backend) {
  router.AddUnary<v1::CancelJobsRequest>("/armadad.v1.Batch/CancelJobs",
                                         std::bind_front(CancelSelected, backend));
  router.AddUnary<v1::ReprioritizeJobsRequest>("/armadad.v1.Batch/ReprioritizeJobs",
                                               std::bind_front(Reprioritize, backend));
}

}  // namespace armada
