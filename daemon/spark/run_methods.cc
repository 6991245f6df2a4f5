#include "daemon/spark/run_methods.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "core/base/text.h"
#include "daemon/server/access.h"
#include "daemon/spark/driver_output.h"
#include "daemon/spark/run_forms.h"
#include "daemon/spark/run_submit.h"

namespace armada {
namespace {

constexpr std::size_t kMaxLogBytes = std::size_t{1} << 20U;
constexpr int kUsualPage = 20;
constexpr int kLargestPage = 100;

// The SDK knows a missing run by these words.
Status NoSuchRun(const v1::SparkRunName& name) {
  return NotFound("Run {} does not exist; it may have been deleted or pruned",
                  name.ident().empty() ? std::to_string(name.run_id()) : Excerpt(name.ident()));
}

// An id that is past every run's, for the first page.
StatusOr<std::int64_t> StartOfPage(const v1::ListSparkRunsRequest& request) {
  if (request.active_only() && request.completed_only()) {
    return InvalidArgument("no run is both active and completed; ask for one or the other");
  }
  if (request.limit() < 0 || request.limit() > kLargestPage || request.offset() < 0) {
    return InvalidArgument("give a limit from 1 to {}, and an offset of 0 or more", kLargestPage);
  }
  if (request.page_token().empty()) return std::numeric_limits<std::int64_t>::max();
  if (const std::optional<std::int64_t> id = ParseInt(request.page_token())) return *id;
  return InvalidArgument("the page_token is not one of ours; send it as it was given");
}

bool IsWanted(const v1::ListSparkRunsRequest& request, const v1::SparkRun& run) {
  return run.start_time() >= request.start_time_from() &&
         (request.start_time_to() == 0 || run.start_time() <= request.start_time_to());
}

}  // namespace

SparkRunService::SparkRunService(Router& router, const Backend& backend,
                                 const SparkSettings& settings, std::string origin)
    : backend_(backend), origin_(std::move(origin)), conductor_(backend) {
  Configure(settings);
  const std::string service = "/armadad.v1.SparkRuns/";
  using Self = SparkRunService;
  router.AddUnary<v1::SubmitSparkRunRequest>(service + "Submit",
                                             std::bind_front(&Self::Submit, this));
  router.AddUnary<v1::SparkRunName>(service + "Get", std::bind_front(&Self::Get, this));
  router.AddUnary<v1::SparkRunName>(service + "GetOutput", std::bind_front(&Self::GetOutput, this));
  router.AddUnary<v1::ListSparkRunsRequest>(service + "List", std::bind_front(&Self::List, this));
  router.AddUnary<v1::SparkRunName>(service + "Cancel", std::bind_front(&Self::Cancel, this));
  router.AddUnary<v1::SparkRunName>(service + "Delete", std::bind_front(&Self::Delete, this));
}

void SparkRunService::Configure(const SparkSettings& settings) {
  const std::scoped_lock lock(mutex_);
  settings_ = std::make_shared<const SparkSettings>(settings);
}

StatusOr<v1::SparkRun> SparkRunService::Submit(const Caller& caller,
                                               const v1::SubmitSparkRunRequest& request) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const SparkSettings> settings = settings_;
  lock.unlock();
  ASSIGN_OR_RETURN(const SubmittedSparkRun submitted,
                   SubmitSparkRun(backend_, *settings, conductor_, caller, request));
  std::optional<SparkRunRow> run;
  RETURN_IF_ERROR(backend_.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(run, FindSparkRun(views.db(), submitted.id));
    return OkStatus();
  }));
  if (!run || run->deleted) {
    return InvalidArgument("run {} had this idempotency_token, and was deleted; use another token",
                           submitted.id);
  }
  v1::SparkRun shown = DescribeSparkRun(*run, origin_);
  for (const std::string& warning : submitted.warnings) shown.add_warnings(Printable(warning));
  return shown;
}

StatusOr<v1::SparkRun> SparkRunService::Get(const Caller& caller, const v1::SparkRunName& name) {
  ASSIGN_OR_RETURN(const Named named, Find(caller, Permission::kWatchAllEvents, name));
  v1::SparkRun shown = Describe(named);
  std::vector<v1::SparkRun*> tasks;
  for (v1::SparkRun& task : *shown.mutable_tasks()) tasks.push_back(&task);
  if (named.task) tasks.push_back(&shown);
  RETURN_IF_ERROR(AddJobFacts(named.run.plan, tasks));
  if (shown.tasks_size() == 1) *shown.mutable_state() = shown.tasks(0).state();
  return shown;
}

StatusOr<v1::SparkOutput> SparkRunService::GetOutput(const Caller& caller,
                                                     const v1::SparkRunName& name) {
  ASSIGN_OR_RETURN(const Named named, Find(caller, Permission::kWatchAllEvents, name));
  if (!named.task && named.run.tasks.size() > 1) {
    return InvalidArgument("run {} has several tasks; ask for the output of each by its own run_id",
                           named.run.plan.id());
  }
  const int place = named.task.value_or(0);
  const sparkv1::Progress& progress = named.run.tasks[place];
  v1::SparkOutput output;
  *output.mutable_metadata() = Describe(named);
  if (progress.verdict().result() != sparkv1::EXCLUDED) {
    output.set_error(progress.verdict().message());
  }
  output.set_error_trace(progress.error_trace());
  StatusOr<OutputTail> logs = ReadOutputTail(backend_, named.run.plan.tasks(place).master_job(),
                                             /*standard_error=*/false, kMaxLogBytes);
  if (absl::IsNotFound(logs.status())) {
    output.set_info(std::string(Message(logs.status())));
    return output;
  }
  RETURN_IF_ERROR(logs.status());
  output.set_logs(std::move(logs->text));
  output.set_logs_truncated(logs->truncated);
  return output;
}

StatusOr<v1::SparkRunList> SparkRunService::List(const Caller& caller,
                                                 const v1::ListSparkRunsRequest& request) {
  ASSIGN_OR_RETURN(const std::int64_t before, StartOfPage(request));
  const int limit = request.limit() == 0 ? kUsualPage : request.limit();
  std::optional<bool> active;
  if (request.active_only() || request.completed_only()) active = request.active_only();
  v1::SparkRunList list;
  int to_skip = request.offset();
  RETURN_IF_ERROR(backend_.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(const std::vector<std::string> own, WatchableQueues(views, caller));
    const auto visit = [&](std::int64_t id, const std::string& queue) {
      const bool may =
          caller.Has(Permission::kWatchAllEvents) || std::ranges::count(own, queue) > 0;
      if (!may || (!request.queue().empty() && queue != request.queue())) return OkStatus();
      if (request.job_id() != 0 && request.job_id() != id) return OkStatus();
      ASSIGN_OR_RETURN(const std::optional<SparkRunRow> run, FindSparkRun(views.db(), id));
      if (!run) return OkStatus();
      v1::SparkRun shown = DescribeSparkRun(*run, origin_);
      if (!IsWanted(request, shown) || to_skip-- > 0) return OkStatus();
      list.set_has_more(list.runs_size() == limit);
      if (list.has_more()) return absl::CancelledError();
      if (!request.expand_tasks()) shown.clear_tasks();
      *list.add_runs() = std::move(shown);
      return OkStatus();
    };
    return VisitSparkRuns(views.db(), before, active, visit);
  }));
  if (list.has_more()) list.set_next_page_token(std::to_string(list.runs().rbegin()->run_id()));
  return list;
}

StatusOr<v1::SparkRun> SparkRunService::Cancel(const Caller& caller, const v1::SparkRunName& name) {
  ASSIGN_OR_RETURN(const Named named, Find(caller, Permission::kCancelAnyJobs, name));
  const sparkv1::Plan& plan = named.run.plan;
  if (named.task) {
    RETURN_IF_ERROR(backend_.engine.ExecuteAfterRecall([&](Engine& engine) {
      engine.Cancel(JobsOfTask(plan.tasks(*named.task)), caller.user, "");
    }));
  } else {
    RETURN_IF_ERROR(HaltSparkRun(backend_, plan, sparkv1::CANCELED, caller.user,
                                 "cancelled by " + Printable(caller.user)));
  }
  return Describe(named);
}

StatusOr<v1::SparkRun> SparkRunService::Delete(const Caller& caller, const v1::SparkRunName& name) {
  ASSIGN_OR_RETURN(const Named named, Find(caller, Permission::kCancelAnyJobs, name));
  const std::int64_t id = named.run.plan.id();
  if (named.task) return InvalidArgument("this is a task; delete its whole run, {}", id);
  if (named.run.active) {
    return FailedPrecondition("run {} is active; cancel it, and wait until it has ended", id);
  }
  sparkv1::Change change;
  change.set_deleted(id);
  RETURN_IF_ERROR(backend_.engine.Execute(
      [&](Engine& engine) { engine.NoteSparkChange(change.SerializeAsString()); }));
  return Describe(named);
}

StatusOr<SparkRunService::Named> SparkRunService::Find(const Caller& caller, Permission permission,
                                                       const v1::SparkRunName& name) {
  if (name.run_id() == 0 && name.ident().empty()) return InvalidArgument("give a run_id");
  Named named;
  RETURN_IF_ERROR(backend_.views.Read([&](ViewReader& views) {
    std::int64_t id = name.run_id();
    if (id == 0) {
      ASSIGN_OR_RETURN(id, SparkRunByIdent(views.db(), Lower(name.ident())));
    }
    ASSIGN_OR_RETURN(std::optional<SparkRunRow> run, FindSparkRun(views.db(), id));
    if (!run || run->deleted) return NoSuchRun(name);
    named.run = *std::move(run);
    if (id != named.run.plan.id()) named.task = static_cast<int>(id - named.run.plan.id() - 1);
    return CheckQueueAccess(views, caller, permission, named.run.plan.queue());
  }));
  return named;
}

v1::SparkRun SparkRunService::Describe(const Named& named) const {
  return named.task ? DescribeSparkTask(named.run, *named.task, origin_)
                    : DescribeSparkRun(named.run, origin_);
}

Status SparkRunService::AddJobFacts(const sparkv1::Plan& plan, std::vector<v1::SparkRun*> tasks) {
  std::map<JobNumber, v1::SparkRun::State*> queued;
  RETURN_IF_ERROR(backend_.views.Read([&](ViewReader& views) {
    for (v1::SparkRun* task : tasks) {
      const JobNumber master =
          plan.tasks(static_cast<int>(task->run_id() - plan.id() - 1)).master_job();
      const StatusOr<JobRow> job = views.Job(master);
      if (absl::IsNotFound(job.status())) continue;
      RETURN_IF_ERROR(job.status());
      task->set_armada_job_id(job->id.Ulid());
      v1::SparkRun::State& state = *task->mutable_state();
      if (state.life_cycle_state() == "QUEUED") queued[master] = &state;
      if (state.life_cycle_state() == "PENDING" && !job->waiting.empty()) {
        state.set_state_message("starting its cluster: " + job->waiting);
      }
    }
    return OkStatus();
  }));
  if (queued.empty()) return OkStatus();
  return backend_.engine.Execute([&](Engine& engine) {
    for (const auto& [job, state] : queued) {
      if (std::string why = engine.WhyWaiting(job); !why.empty()) {
        state->set_state_message(std::move(why));
      }
    }
  });
}

}  // namespace armada
