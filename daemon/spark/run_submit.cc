#include "daemon/spark/run_submit.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include <absl/hash/hash.h>

#include "core/base/text.h"
#include "core/git/pin.h"
#include "core/os/system.h"
#include "core/spec/annotations.h"
#include "core/spec/workspace.h"
#include "daemon/server/access.h"
#include "daemon/server/deduplication.h"
#include "daemon/server/submit.h"
#include "daemon/spark/cluster_jobs.h"

namespace armada {
namespace {

constexpr Duration kGitPatience = std::chrono::seconds(20);
constexpr std::int64_t kMaxJobsPerRun = 20'000;

// Microseconds, so that none comes again even after all runs are pruned. They stay below 2^53.
std::int64_t TakeIds(std::int64_t count, std::int64_t last_stored) {
  static std::mutex mutex;
  static std::int64_t last = 0;
  const std::scoped_lock lock(mutex);
  const std::int64_t first = std::max({last + 1, last_stored + 1, ToMicros(Now())});
  last = first + count - 1;
  return first;
}

Status RefusalOf(const std::string& task, const Problem& problem) {
  if (problem.field.ends_with(annotation::kRuntime) && problem.message.starts_with("no Kube")) {
    return FailedPrecondition(
        "Spark runs on Kubernetes, and no cluster has joined; join one, or set `spark: {{runtime: "
        "process}}` in the daemon's configuration to run it on this machine");
  }
  return InvalidArgument(
      "task {}: its cluster cannot run: {}{}", task,
      problem.field == "podSpec" || problem.field == "annotations" || problem.field.empty()
          ? ""
          : problem.field + ": ",
      problem.message);
}

// Returns the warnings.
StatusOr<std::vector<std::string>> QueueGangs(const Backend& backend, const SparkSettings& settings,
                                              const Caller& caller, const SparkRequest& request,
                                              sparkv1::Plan& plan) {
  const auto log_plan = [&plan](Engine& engine, JobNumber next) {
    for (sparkv1::Task& task : *plan.mutable_tasks()) {
      task.set_master_job(std::exchange(next, next + task.workers() + 1));
    }
    sparkv1::Change change;
    *change.mutable_planned() = plan;
    engine.NoteSparkChange(change.SerializeAsString());
  };
  Submit submit(backend, {.owner = caller.user,
                          .from_network = !caller.local,
                          .refuse_impossible = true,
                          .on_queued = log_plan});
  std::vector<std::size_t> places;  // Of each job's task.
  const auto refuse = [&](const JobProblem& refusal) {
    return RefusalOf(request.tasks[places.at(refusal.job)].key, refusal.problem);
  };
  for (std::size_t place = 0; place < request.tasks.size(); ++place) {
    StatusOr<SparkGang> gang = PlanSparkGang(request, place, plan, settings);
    RETURN_IF_ERROR(WithContext(gang.status(), "task " + request.tasks[place].key));
    *plan.add_tasks() = std::move(gang->task);
    for (const api::JobSubmitRequestItem& job : gang->jobs) {
      places.push_back(place);
      if (auto refusal = submit.Add(plan.queue(), plan.job_set(), job.SerializeAsString())) {
        return refuse(*refusal);
      }
    }
  }
  ASSIGN_OR_RETURN(Submit::Result result, submit.Commit());
  if (result.refusal) return refuse(*result.refusal);
  return std::move(result.warnings);
}

Status CheckSize(const SparkRequest& request) {
  std::int64_t jobs = 0;
  for (const SparkTaskRequest& task : request.tasks) jobs += task.cluster.workers + 1;
  if (jobs <= kMaxJobsPerRun) return OkStatus();
  return InvalidArgument("a run has at most {} masters and workers in all; split it",
                         kMaxJobsPerRun);
}

// All but the ids and the tasks.
StatusOr<sparkv1::Plan> BeginPlan(const SparkSettings& settings, const Caller& caller,
                                  const v1::SubmitSparkRunRequest& sent,
                                  const SparkRequest& request) {
  sparkv1::Plan plan;
  plan.set_name(request.name);
  plan.set_owner(caller.user);
  plan.set_timeout_us(request.timeout.count());
  plan.set_queue(!sent.queue().empty()   ? sent.queue()
                 : request.queue.empty() ? settings.queue
                                         : request.queue);
  if (const auto problem = ValidateQueueName(plan.queue())) {
    return InvalidArgument("{}", problem->message);
  }
  const std::string& token = request.token.empty() ? sent.token() : request.token;
  if (token.size() > kMaxSparkTokenBytes) {
    return InvalidArgument("a token has at most {} bytes; shorten it", kMaxSparkTokenBytes);
  }
  if (!token.empty()) plan.set_token((caller.local ? "" : caller.user) + '\0' + token);
  return plan;
}

}  // namespace

StatusOr<SubmittedSparkRun> SubmitSparkRun(const Backend& backend, const SparkSettings& settings,
                                           SparkConductor& conductor, const Caller& caller,
                                           const v1::SubmitSparkRunRequest& sent) {
  const std::string name = sent.file_name().empty() ? "request" : Excerpt(sent.file_name(), 200);
  ASSIGN_OR_RETURN(SparkRequest request, ReadSparkRequest(sent.text(), name, settings));
  RETURN_IF_ERROR(CheckSize(request));
  ASSIGN_OR_RETURN(sparkv1::Plan plan, BeginPlan(settings, caller, sent, request));

  const std::shared_ptr<void> claim =
      plan.token().empty() ? nullptr : backend.claims.Claim({absl::HashOf(plan.token())});
  SubmittedSparkRun submitted{.warnings = std::move(request.warnings)};
  std::int64_t last_id = 0;
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    RETURN_IF_ERROR(CheckQueueAccess(views, caller, Permission::kSubmitAnyJobs, plan.queue()));
    ASSIGN_OR_RETURN(submitted.id, SparkRunByToken(views.db(), plan.token()));
    ASSIGN_OR_RETURN(last_id, LastSparkId(views.db()));
    return OkStatus();
  }));
  if (submitted.id != 0) return submitted;

  if (!request.git_url.empty()) {
    plan.set_git_url(WithoutCredentials(request.git_url));
    const StatusOr<std::string> commit =
        IsCommitId(request.git_ref)
            ? Lower(request.git_ref)
            : PinRemoteRef({request.git_url, plan.git_url()}, request.git_ref, kGitPatience);
    RETURN_IF_ERROR(WithContext(commit.status(), "git_source"));
    plan.set_git_commit(*commit);
  }
  plan.set_id(TakeIds(std::ssize(request.tasks) + 1, last_id));
  plan.set_ident(IdSource(RandomSeed()).NextUuid(Now()).Uuid());
  plan.set_submitted_us(ToMicros(Now()));
  plan.set_job_set(
      fmt::format("{}-{}", request.name.empty() ? "spark" : Excerpt(request.name), plan.id()));

  const auto warnings = QueueGangs(backend, settings, caller, request, plan);
  conductor.Attend(plan);  // A commit that seems to have failed may be in the log.
  RETURN_IF_ERROR(warnings.status());
  submitted.id = plan.id();
  submitted.warnings.insert(submitted.warnings.end(), warnings->begin(), warnings->end());
  return submitted;
}

}  // namespace armada
