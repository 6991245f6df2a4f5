// api.Jobs

#include "core/api/proto/armada/job.pb.h"
#include "daemon/server/armada_forms.h"
#include "daemon/server/backend.h"
#include "daemon/server/selection.h"
#include "daemon/server/summary.h"

namespace armada {
namespace {

using Ids = google::protobuf::RepeatedPtrField<std::string>;

// Visits the jobs that exist, each with its id as it was asked for.
Status ForEachJob(const Backend& backend, const Ids& ids,
                  absl::FunctionRef<Status(ViewReader&, const std::string&, const JobRow&)> visit) {
  RETURN_IF_ERROR(CheckIdCount(ids.size()));
  return backend.views.Read([&](ViewReader& views) {
    for (const std::string& id : ids) {
      ASSIGN_OR_RETURN(const std::optional<JobRow> job, views.FindJob(id));
      if (job) RETURN_IF_ERROR(visit(views, id, *job));
    }
    return OkStatus();
  });
}

api::JobRunState StateOf(const RunRow& run, const JobRow& job) {
  if (!run.outcome) {
    if (run.started_us != 0) return api::RUN_STATE_RUNNING;
    return run.detail.pod_uid().empty() ? api::RUN_STATE_LEASED : api::RUN_STATE_PENDING;
  }
  const bool ended_the_job = run.attempt == job.attempts && !job.requeued;
  if (ended_the_job && job.state == api::SUCCEEDED) return api::RUN_STATE_SUCCEEDED;
  if (ended_the_job && job.state == api::CANCELLED) return api::RUN_STATE_CANCELLED;
  if (run.outcome->cause() == v1::CAUSE_RETURNED) return api::RUNS_STATE_LEASE_RETURNED;
  if (run.outcome->lease_expired()) return api::RUN_STATE_LEASE_EXPIRED;
  return run.outcome->cause() == v1::CAUSE_PREEMPTED ? api::RUN_STATE_PREEMPTED
                                                     : api::RUN_STATE_FAILED;
}

api::JobRunDetails ToRunDetails(const RunRow& run, const JobRow& job) {
  api::JobRunDetails details;
  details.set_run_id(run.id.Uuid());
  details.set_job_id(job.id.Ulid());
  details.set_state(StateOf(run, job));
  details.set_cluster(run.executor);
  details.set_node(run.node);
  *details.mutable_leased_ts() = ToTimestamp(run.leased_us);
  if (run.started_us != 0) {
    *details.mutable_pending_ts() = ToTimestamp(run.started_us);
    *details.mutable_started_ts() = ToTimestamp(run.started_us);
  }
  if (run.outcome) *details.mutable_finished_ts() = ToTimestamp(run.outcome->ended_us());
  return details;
}

StatusOr<api::JobDetails> ToDetails(ViewReader& views, const JobRow& job,
                                    const api::JobDetailsRequest& request) {
  ASSIGN_OR_RETURN(const api::JobSubmitRequestItem spec, ReadSpec(views, job.spec));
  ASSIGN_OR_RETURN(const std::vector<RunRow> runs, views.Runs(job.number));
  api::JobDetails details;
  details.set_job_id(job.id.Ulid());
  details.set_queue(job.queue);
  details.set_jobset(job.job_set);
  details.set_namespace_(spec.namespace_());
  details.set_state(job.state);
  *details.mutable_submitted_ts() = ToTimestamp(job.submitted_us);
  *details.mutable_last_transition_ts() = ToTimestamp(job.changed_us);
  if (job.cancelled_us != 0) {
    *details.mutable_cancel_ts() = ToTimestamp(job.cancelled_us);
    details.set_cancel_reason(job.cancel_reason);
  }
  details.set_cancel_user(job.cancel_user);
  if (!runs.empty()) details.set_latest_run_id(runs.back().id.Uuid());
  if (request.expand_job_spec()) {
    ASSIGN_OR_RETURN(const SubmitRow submit, views.Submit(job.submit));
    *details.mutable_job_spec() = ToApiJob(job, spec, submit.owner);
  }
  for (auto run = runs.rbegin(); request.expand_job_run() && run != runs.rend(); ++run) {
    *details.add_job_runs() = ToRunDetails(*run, job);
  }
  return details;
}

StatusOr<api::JobStatusResponse> GetStatus(const Backend& backend, const Caller&,
                                           const api::JobStatusRequest& request) {
  api::JobStatusResponse response;
  auto& states = *response.mutable_job_states();
  RETURN_IF_ERROR(
      ForEachJob(backend, request.job_ids(), [&](ViewReader&, const auto& id, const JobRow& job) {
        states[id] = job.state;
        return OkStatus();
      }));
  // An id that was left out would read as QUEUED, which is 0.
  for (const std::string& id : request.job_ids()) states.insert({id, api::UNKNOWN});
  return response;
}

StatusOr<api::JobStatusResponse> GetStatusByUri(
    const Backend& backend, const Caller&,
    const api::JobStatusUsingExternalJobUriRequest& request) {
  if (request.external_job_uri().empty() || request.queue().empty()) {
    return InvalidArgument("the request needs a queue, a job set and an external job URI");
  }
  api::JobStatusResponse response;
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(const auto sets, views.FindJobSets(request.queue(), request.jobset()));
    if (sets.empty()) return OkStatus();
    ASSIGN_OR_RETURN(const std::vector<JobNumber> numbers,
                     views.FindByExternalUri(sets.front().id, request.external_job_uri()));
    for (const JobNumber number : numbers) {
      ASSIGN_OR_RETURN(const JobRow job, views.Job(number));
      (*response.mutable_job_states())[job.id.Ulid()] = job.state;
    }
    return OkStatus();
  }));
  return response;
}

StatusOr<api::JobDetailsResponse> GetDetails(const Backend& backend, const Caller&,
                                             const api::JobDetailsRequest& request) {
  api::JobDetailsResponse response;
  RETURN_IF_ERROR(ForEachJob(
      backend, request.job_ids(), [&](ViewReader& views, const auto& id, const JobRow& job) {
        ASSIGN_OR_RETURN((*response.mutable_job_details())[id], ToDetails(views, job, request));
        return OkStatus();
      }));
  return response;
}

StatusOr<api::JobErrorsResponse> GetErrors(const Backend& backend, const Caller&,
                                           const api::JobErrorsRequest& request) {
  api::JobErrorsResponse response;
  RETURN_IF_ERROR(
      ForEachJob(backend, request.job_ids(), [&](ViewReader&, const auto& id, const JobRow& job) {
        (*response.mutable_job_errors())[id] =
            job.state == api::CANCELLED ? "" : FailureReason(job);
        return OkStatus();
      }));
  return response;
}

StatusOr<api::JobRunDetailsResponse> GetRunDetails(const Backend& backend, const Caller&,
                                                   const api::JobRunDetailsRequest& request) {
  RETURN_IF_ERROR(CheckIdCount(request.run_ids().size()));
  api::JobRunDetailsResponse response;
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    for (const std::string& id : request.run_ids()) {
      ASSIGN_OR_RETURN(const std::optional<RunRow> run, views.FindRun(id));
      if (!run) continue;
      ASSIGN_OR_RETURN(const JobRow job, views.Job(run->job));
      (*response.mutable_job_run_details())[id] = ToRunDetails(*run, job);
    }
    return OkStatus();
  }));
  return response;
}

StatusOr<api::GetActiveQueuesResponse> GetActiveQueues(const Backend& backend, const Caller&,
                                                       const api::GetActiveQueuesRequest&) {
  api::GetActiveQueuesResponse response;
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(const std::vector<ActiveQueueRow> active, views.ActiveQueues());
    for (const auto& [pool, queue] : active) {
      (*response.mutable_active_queues_by_pool())[pool].add_queues(queue);
    }
    return OkStatus();
  }));
  return response;
}

}  // namespace

void AddArmadaQueries(Router& router, const Backend& backend) {
  using std::bind_front;
  router.AddUnary<api::JobStatusRequest>("/api.Jobs/GetJobStatus", bind_front(GetStatus, backend));
  router.AddUnary<api::JobStatusUsingExternalJobUriRequest>(
      "/api.Jobs/GetJobStatusUsingExternalJobUri", bind_front(GetStatusByUri, backend));
  router.AddUnary<api::JobDetailsRequest>("/api.Jobs/GetJobDetails",
                                          bind_front(GetDetails, backend));
  router.AddUnary<api::JobErrorsRequest>("/api.Jobs/GetJobErrors", bind_front(GetErrors, backend));
  router.AddUnary<api::JobRunDetailsRequest>("/api.Jobs/GetJobRunDetails",
                                             bind_front(GetRunDetails, backend));
  router.AddUnary<api::GetActiveQueuesRequest>("/api.Jobs/GetActiveQueues",
                                               bind_front(GetActiveQueues, backend));
}

}  // namespace armada
