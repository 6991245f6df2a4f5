// The methods of api.Submit that concern jobs.

#include <algorithm>
#include <cmath>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "core/api/proto/armadad/unparsed.pb.h"
#include "core/base/text.h"
#include "daemon/server/armada_forms.h"
#include "daemon/server/selection.h"
#include "daemon/server/submit.h"

namespace armada {
namespace {

using google::protobuf::Empty;

constexpr std::size_t kMaxArmadaReasonBytes = 50;

Status Invalid(const Problem& problem, const std::string& prefix = "") {
  return InvalidArgument("{}{}: {}", prefix, problem.field, problem.message);
}

Status Invalid(const JobProblem& refusal) {
  return Invalid(refusal.problem,
                 fmt::format("jobs[{}]{}", refusal.job, refusal.problem.field.empty() ? "" : "."));
}

StatusOr<api::JobSubmitResponse> SubmitJobs(const Backend& backend, const Caller& caller,
                                            const api::unparsed::JobSubmitRequest& request) {
  if (const auto problem = ValidateQueueName(request.queue())) return Invalid(*problem);
  if (const auto problem = ValidateJobSetId(request.job_set_id())) return Invalid(*problem);
  Submit submit(backend, {.owner = caller.user,
                          .from_network = !caller.local,
                          .watches_all = caller.Has(Permission::kWatchAllEvents)});
  for (const std::string& job : request.job_request_items()) {
    if (const auto refusal = submit.Add(request.queue(), request.job_set_id(), job)) {
      return Invalid(*refusal);
    }
  }
  ASSIGN_OR_RETURN(const Submit::Result result, submit.Commit());
  if (result.refusal) return Invalid(*result.refusal);
  api::JobSubmitResponse response;
  for (const Submit::Result::Job& job : result.jobs) {
    response.add_job_response_items()->set_job_id(job.id->Ulid());
  }
  return response;
}

// Armada's job calls name a queue and a job set, and pass over ids that are not in it.
struct Scope {
  std::string queue;
  std::string job_set;
  std::vector<std::string> ids;  // Empty for the whole set.
  std::vector<api::JobState> states = LiveStates();
};

StatusOr<std::vector<JobNumber>> JobsIn(const Backend& backend, const Scope& scope) {
  if (scope.queue.empty() || scope.job_set.empty()) {
    return InvalidArgument("the request needs both a queue and a job set id");
  }
  std::vector<JobNumber> jobs;
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(const auto sets, views.FindJobSets(scope.queue, scope.job_set));
    if (sets.empty()) return RequireQueue(views, scope.queue).status();
    if (scope.ids.empty()) {
      ASSIGN_OR_RETURN(jobs, views.SelectJobs({scope.queue, scope.job_set, scope.states}));
    }
    for (const std::string& id : scope.ids) {
      ASSIGN_OR_RETURN(const std::optional<JobRow> job, views.FindJob(id));
      if (job && job->job_set_id == sets.front().id) jobs.push_back(job->number);
    }
    return OkStatus();
  }));
  return jobs;
}

Status CheckReason(const std::string& reason) {
  if (reason.size() <= kMaxArmadaReasonBytes) return OkStatus();
  return InvalidArgument("a reason has at most {} bytes; shorten it", kMaxArmadaReasonBytes);
}

Status Cancel(const Backend& backend, const Caller& caller, const Scope& scope,
              const std::string& reason) {
  RETURN_IF_ERROR(CheckReason(reason));
  ASSIGN_OR_RETURN(std::vector<JobNumber> jobs, JobsIn(backend, scope));
  const bool queued_only = scope.states == std::vector{api::QUEUED};
  return backend.engine.ExecuteAfterRecall([&](Engine& engine) {
    // Some may have started since the views were read.
    if (queued_only) std::erase_if(jobs, [&](JobNumber job) { return !engine.db().IsQueued(job); });
    engine.Cancel(jobs, caller.user, reason);
  });
}

StatusOr<api::CancellationResult> CancelJobs(const Backend& backend, const Caller& caller,
                                             const api::JobCancelRequest& request) {
  Scope scope{request.queue(), request.job_set_id()};
  absl::flat_hash_set<std::string> seen;
  for (const std::string& id : request.job_ids()) {
    if (seen.insert(id).second) scope.ids.push_back(id);
  }
  if (!request.job_id().empty() && !seen.contains(request.job_id())) {
    scope.ids.push_back(request.job_id());
  }
  RETURN_IF_ERROR(Cancel(backend, caller, scope, request.reason()));
  api::CancellationResult result;
  for (const std::string& id : scope.ids) result.add_cancelled_ids(id);
  if (scope.ids.empty()) result.add_cancelled_ids("");
  return result;
}

StatusOr<Empty> CancelJobSet(const Backend& backend, const Caller& caller,
                             const api::JobSetCancelRequest& request) {
  Scope scope{request.queue(), request.job_set_id()};
  if (!request.filter().states().empty()) scope.states.clear();
  for (const int state : request.filter().states()) {
    if (state != api::QUEUED && state != api::LEASED && state != api::PENDING &&
        state != api::RUNNING) {
      return InvalidArgument("the filter takes the states QUEUED, PENDING and RUNNING only");
    }
    scope.states.push_back(static_cast<api::JobState>(state));
    if (state == api::PENDING) scope.states.push_back(api::LEASED);
  }
  RETURN_IF_ERROR(Cancel(backend, caller, scope, request.reason()));
  return Empty();
}

StatusOr<api::JobReprioritizeResponse> ReprioritizeJobs(
    const Backend& backend, const Caller& caller, const api::JobReprioritizeRequest& request) {
  if (std::isnan(request.new_priority())) return InvalidArgument("the priority must be a number");
  const Scope scope{
      request.queue(), request.job_set_id(), {request.job_ids().begin(), request.job_ids().end()}};
  ASSIGN_OR_RETURN(const std::vector<JobNumber> jobs, JobsIn(backend, scope));
  RETURN_IF_ERROR(backend.engine.ExecuteAfterRecall([&](Engine& engine) {
    engine.Reprioritize(jobs, NormalizePriority(request.new_priority()), caller.user);
  }));
  api::JobReprioritizeResponse response;
  auto& results = *response.mutable_reprioritization_results();
  for (const std::string& id : scope.ids) results[id] = "";
  if (scope.ids.empty()) results["all jobs in job set " + scope.job_set] = "";
  return response;
}

// Empty if the job is stopping, or has ended.
std::string WhyNotPreempted(const JobDb& db, JobNumber number) {
  const Job* job = db.FindJob(number);
  const Run* run = db.FindRun(number);
  if (job == nullptr || (run != nullptr && (run->preempted || run->cancel_requested))) return "";
  if (db.FindForward(number) != nullptr) {
    return fmt::format("it is on remote {}; preempt it there, or cancel it",
                       db.TargetOf(number).remote());
  }
  if (run == nullptr) return "it is queued, so there is no run to preempt; cancel it instead";
  return fmt::format("its priority class, {}, is not preemptible; cancel it instead",
                     db.shape(job->shape).definition.priority_class());
}

StatusOr<api::PreemptionResult> PreemptJobs(const Backend& backend, const Caller& caller,
                                            const api::JobPreemptRequest& request) {
  RETURN_IF_ERROR(CheckReason(request.reason()));
  Scope scope{
      request.queue(), request.job_set_id(), {request.job_ids().begin(), request.job_ids().end()}};
  if (scope.ids.empty()) scope.ids.emplace_back();  // Here no ids mean no job, and not the set.
  ASSIGN_OR_RETURN(const std::vector<JobNumber> jobs, JobsIn(backend, scope));
  absl::flat_hash_map<Id, std::string> obstacles;
  RETURN_IF_ERROR(backend.engine.ExecuteAfterRecall([&](Engine& engine) {
    engine.Preempt(jobs, caller.user, request.reason());
    for (const JobNumber job : jobs) {
      std::string obstacle = WhyNotPreempted(engine.db(), job);
      if (!obstacle.empty()) obstacles[engine.db().jobs().at(job).id] = std::move(obstacle);
    }
  }));
  api::PreemptionResult result;
  for (const std::string& id : request.job_ids()) {
    (*result.mutable_preemption_results())[id] = obstacles[Id::FromUlid(id).value_or(Id())];
  }
  return result;
}

}  // namespace

void AddArmadaControl(Router& router, const Backend& backend) {
  router.AddUnary<api::unparsed::JobSubmitRequest>("/api.Submit/SubmitJobs",
                                                   std::bind_front(SubmitJobs, backend));
  router.AddUnary<api::JobCancelRequest>("/api.Submit/CancelJobs",
                                         std::bind_front(CancelJobs, backend));
  router.AddUnary<api::JobSetCancelRequest>("/api.Submit/CancelJobSet",
                                            std::bind_front(CancelJobSet, backend));
  router.AddUnary<api::JobReprioritizeRequest>("/api.Submit/ReprioritizeJobs",
                                               std::bind_front(ReprioritizeJobs, backend));
  router.AddUnary<api::JobPreemptRequest>("/api.Submit/PreemptJobs",
                                          std::bind_front(PreemptJobs, backend));
  for (const char* path : {"/api.Submit/Health", "/api.Event/Health"}) {
    router.AddUnary<Empty>(path, [](const Caller&, const Empty&) {
      return StatusOr<api::HealthCheckResponse>(Serving());
    });
  }
}

}  // namespace armada
