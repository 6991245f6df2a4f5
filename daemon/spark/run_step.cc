#include "daemon/spark/run_step.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <absl/strings/str_replace.h>

#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/server/summary.h"
#include "daemon/spark/driver_output.h"
#include "daemon/spark/master.h"

namespace armada {
namespace {

using Clock = SparkNotes::Clock;
using sparkv1::Progress;

constexpr Duration kStartingInterval = std::chrono::milliseconds(300);
constexpr Duration kRunningInterval = std::chrono::seconds(1);
constexpr Duration kSettleTime = SparkMaster::kTimeout + std::chrono::seconds(5);
// After a restart executors need a moment to come back, and no cluster is to blame for that.
constexpr Duration kRestartGrace = std::chrono::seconds(30);
constexpr std::size_t kSearchedBytes = std::size_t{256} << 10U;
constexpr const char* kSelf = "armadad";

// A task's jobs, as the views had them at one moment.
struct GangView {
  std::vector<JobLinkRow> members;
  std::optional<JobRow> master;  // Unless it was pruned.
  std::optional<RunRow> run;     // The master's last.
  std::optional<JobRow> ended_worker;
  std::size_t ended_workers = 0;
};

// The reason for a skip names a job, which whoever wrote the run knows as a task.
void NameTasks(ViewReader& views, const sparkv1::Plan& plan, const sparkv1::Task& task,
               std::string& reason) {
  for (const sparkv1::Task& parent : plan.tasks()) {
    if (std::ranges::count(task.depends_on(), parent.key()) == 0) continue;
    const StatusOr<JobRow> job = views.Job(parent.master_job());
    if (job.ok()) absl::StrReplaceAll({{"job " + job->id.Ulid(), "task " + parent.key()}}, &reason);
  }
}

StatusOr<GangView> ReadGang(ViewReader& views, const sparkv1::Plan& plan,
                            const sparkv1::Task& task) {
  GangView gang;
  ASSIGN_OR_RETURN(gang.members, views.Links(task.master_job(), task.workers() + 1));
  for (const JobLinkRow& member : gang.members) {
    if (member.number == task.master_job()) {
      ASSIGN_OR_RETURN(gang.master, views.Job(member.number));
    } else if (HasEnded(member.state) && gang.ended_workers++ == 0) {
      ASSIGN_OR_RETURN(gang.ended_worker, views.Job(member.number));
    }
  }
  if (gang.master && gang.master->skip != v1::SKIP_UNSPECIFIED) {
    NameTasks(views, plan, task, gang.master->end_reason);
  }
  if (gang.master && gang.master->attempts > 0) {
    ASSIGN_OR_RETURN(gang.run, views.Run(task.master_job(), gang.master->attempts));
  }
  return gang;
}

// Whether how the job ends is still open.
bool IsUndecided(const Engine& engine, JobNumber job) {
  const Run* run = engine.db().FindRun(job);
  return run != nullptr ? !run->cancel_requested && !run->preempted
                        : engine.db().jobs().contains(job);
}

void LogProgress(Engine& engine, const Progress& progress) {
  sparkv1::Change change;
  *change.mutable_progressed() = progress;
  engine.NoteSparkChange(change.SerializeAsString());
}

struct Ending {
  sparkv1::Result result = sparkv1::FAILED;
  std::string message;
  JobNumber explained_by = 0;
  bool decided = false;  // By what has become of the master's job, and not by us.
};

Ending EndingOfSkip(const JobRow& master) {
  const sparkv1::Result result = master.skip == v1::SKIP_NOT_NEEDED ? sparkv1::EXCLUDED
                                 : master.skip == v1::SKIP_PARENT_FAILED
                                     ? sparkv1::UPSTREAM_FAILED
                                     : sparkv1::UPSTREAM_CANCELED;
  return {.result = result, .message = master.end_reason, .decided = true};
}

// One step of one task. Each part returns how soon the next is due.
class TaskStep {
 public:
  using Due = std::optional<Duration>;

  TaskStep(const Backend& backend, const SparkRunRow& run, int place, const GangView& gang,
           SparkNotes& notes, const std::stop_token& stop)
      : backend_(backend),
        run_(run),
        task_(run.plan.tasks(place)),
        progress_(run.tasks[place]),
        gang_(gang),
        notes_(notes),
        stop_(stop) {}

  StatusOr<Due> Take() {
    if (progress_.state() == sparkv1::COMPLETED) return Finalize();
    if (const std::optional<Ending> ending = JudgeJobs()) return Complete(*ending);
    if (!gang_.run || gang_.master->state == api::QUEUED) return Due();
    if (progress_.state() == sparkv1::PLANNED) {
      progress_.set_state(sparkv1::PROVISIONING);
      progress_.set_provisioning_us(gang_.run->leased_us);
      return Save();
    }
    const SparkMaster master(backend_.hub, task_, *gang_.run, stop_);
    ASSIGN_OR_RETURN(const Due due,
                     progress_.state() == sparkv1::RUNNING ? Follow(master) : Provision(master));
    const Duration timeout(task_.timeout_us());
    if (due == kAtOnce || timeout == Duration::zero() || Age() < timeout) return due;
    return Complete({sparkv1::TIMEDOUT, "it timed out after " + HumanDuration(timeout)});
  }

 private:
  static constexpr Duration kAtOnce{};

  Duration Age() const { return Now() - FromMicros(progress_.provisioning_us()); }

  std::optional<Ending> JudgeJobs() const {
    if (!gang_.master) return Ending{.message = "its jobs were pruned", .decided = true};
    const JobRow& master = *gang_.master;
    if (master.skip != v1::SKIP_UNSPECIFIED) return EndingOfSkip(master);
    if (master.cancelled_us != 0 || master.state == api::CANCELLED) {
      if (run_.halt) return Ending{run_.halt->result(), run_.halt->message(), 0, true};
      JobRow cancelled = master;
      cancelled.state = api::CANCELLED;
      return Ending{sparkv1::CANCELED, FailureReason(cancelled), 0, true};
    }
    if (HasEnded(master.state)) return LossOf("its master", master, /*decided=*/true);
    if (!progress_.sent_to().empty() && gang_.run->id.Bytes() != progress_.sent_to()) {
      return Ending{.message = "its master was lost"};
    }
    // An application that has begun can do with the workers that are left.
    const std::size_t fatal = progress_.state() == sparkv1::RUNNING ? task_.workers() : 1;
    if (!gang_.ended_worker || gang_.ended_workers < fatal) return std::nullopt;
    return LossOf(gang_.ended_worker->name, *gang_.ended_worker, /*decided=*/false);
  }

  Ending LossOf(std::string_view who, const JobRow& job, bool decided) const {
    const bool exited = job.outcome && job.outcome->cause() == v1::CAUSE_EXITED;
    const bool starting = progress_.state() != sparkv1::RUNNING;
    return {
        sparkv1::FAILED,
        fmt::format("{} {}: {}", who, starting ? "did not start" : "was lost", FailureReason(job)),
        exited && starting ? job.number : 0, decided};
  }

  StatusOr<Due> Provision(const SparkMaster& master) {
    const StatusOr<SparkMaster::Census> census =
        gang_.master->state == api::RUNNING
            ? master.Look()
            : Unavailable("its master is waiting{}{}", gang_.master->waiting.empty() ? "" : ": ",
                          gang_.master->waiting);
    if (!census.ok()) return AwaitStart(census.status());
    if (!census->drivers.empty()) {
      if (!progress_.sent_to().empty()) return Began(census->drivers.front().id);
      return Complete({.message = "somebody else has submitted to its master"});
    }
    if (std::cmp_less_equal(census->workers, task_.workers())) {
      return AwaitStart(Unavailable("{} of its {} workers are alive, counting the driver's",
                                    census->workers, task_.workers() + 1));
    }

    if (progress_.sent_to().empty()) {
      progress_.set_sent_to(gang_.run->id.Bytes());
      RETURN_IF_ERROR(Save().status());
    } else {
      const auto settled = notes_.settled_at.emplace(progress_.task(), notes_.since + kSettleTime);
      if (Clock::now() < settled.first->second) return Due(kStartingInterval);
      RETURN_IF_ERROR(backend_.engine.ConfirmLead());
    }
    const StatusOr<std::string> driver = master.Submit(census->url);
    notes_.settled_at[progress_.task()] = Clock::now() + kSettleTime;
    return driver.ok() ? Began(*driver) : AwaitStart(driver.status());
  }

  StatusOr<Due> AwaitStart(const Status& obstacle) {
    if (absl::IsFailedPrecondition(obstacle)) {
      return Complete({.message = std::string(Message(obstacle))});
    }
    const Duration limit(task_.start_timeout_us());
    const bool had_time = Clock::now() - notes_.since >= std::min(limit, kRestartGrace);
    if (Age() < limit || !had_time || stop_.stop_requested()) return Due(kStartingInterval);
    return Complete({.message = fmt::format("its cluster was not ready after {}: {}",
                                            HumanDuration(limit), Message(obstacle))});
  }

  StatusOr<Due> Began(const std::string& driver) {
    progress_.set_state(sparkv1::RUNNING);
    progress_.set_running_us(ToMicros(Now()));
    progress_.set_driver(driver);
    return Save();
  }

  StatusOr<Due> Follow(const SparkMaster& master) {
    const StatusOr<SparkMaster::Census> census = master.Look();
    // An executor that is away has its lease in which to come back.
    if (census.ok() || absl::IsUnavailable(census.status())) {
      notes_.silent_since.erase(progress_.task());
    } else if (const auto silent =
                   notes_.silent_since.emplace(progress_.task(), Clock::now()).first;
               Clock::now() - silent->second > Duration(task_.start_timeout_us())) {
      return Complete(
          {.message = fmt::format("its master was lost: {}", Message(census.status()))});
    }
    if (!census.ok()) return Due(kRunningInterval);
    std::string state;
    for (const SparkMaster::Driver& driver : census->drivers) {
      if (driver.id == progress_.driver()) {
        state = driver.state;
      } else if (driver.state == "SUBMITTED" || driver.state == "RUNNING") {
        // One that came very late. It has waited, since only one driver has room.
        master.Kill(driver.id).IgnoreError();
      }
    }
    if (state == "FINISHED") return Complete({.result = sparkv1::SUCCESS});
    if (state == "FAILED")
      return Complete({sparkv1::FAILED, "the driver failed", task_.master_job()});
    if (state.empty()) return Complete({.message = "its master no longer knows the driver"});
    if (state == "KILLED") return Complete({.message = "the driver was killed"});
    if (state != "ERROR") return Due(kRunningInterval);
    const std::string said = master.Explain(progress_.driver());
    return Complete({.message = "the driver could not run" + (said.empty() ? "" : ": " + said)});
  }

  // The master's job ends as the task does, which is what those after it go by.
  StatusOr<Due> Complete(const Ending& ending) {
    progress_.set_state(sparkv1::COMPLETED);
    progress_.set_completed_us(ToMicros(Now()));
    progress_.mutable_verdict()->set_result(ending.result);
    progress_.mutable_verdict()->set_message(Printable(ending.message));
    progress_.set_explained_by(ending.explained_by);
    const std::vector<JobNumber> jobs = JobsOfTask(task_);
    bool overtaken = false;
    RETURN_IF_ERROR(backend_.engine.ExecuteAfterRecall([&](Engine& engine) {
      overtaken = !ending.decided && !IsUndecided(engine, task_.master_job());
      if (overtaken) return;
      LogProgress(engine, progress_);
      if (ending.result == sparkv1::CANCELED) {
        engine.Cancel(jobs, kSelf, "its master was cancelled");
      } else {
        engine.Conclude(jobs, ending.result == sparkv1::SUCCESS ? api::SUCCEEDED : api::FAILED,
                        progress_.verdict().message());
      }
    }));
    return Due(overtaken ? kStartingInterval : kAtOnce);
  }

  StatusOr<Due> Finalize() {
    // A machine ends a job when its last process has gone, but a pod is deleted afterwards.
    if (!std::ranges::all_of(gang_.members, HasEnded, &JobLinkRow::state)) return Due();
    if (task_.host().empty()) {
      ASSIGN_OR_RETURN(const bool gone, PodsAreGone());
      if (!gone) return Due(kStartingInterval);
    }
    if (progress_.explained_by() != 0) RETURN_IF_ERROR(AddExplanation());
    progress_.set_state(sparkv1::FINALIZED);
    progress_.set_finalized_us(ToMicros(Now()));
    return Save();
  }

  StatusOr<bool> PodsAreGone() {
    for (std::uint32_t& gone = notes_.pods_gone[progress_.task()]; gone <= task_.workers();
         ++gone) {
      std::vector<RunRow> runs;
      RETURN_IF_ERROR(backend_.views.Read([&](ViewReader& views) {
        ASSIGN_OR_RETURN(runs, views.Runs(task_.master_job() + gone));
        return OkStatus();
      }));
      if (!runs.empty() && PodRemains(backend_.hub, runs.back(), stop_)) return false;
    }
    return true;
  }

  Status AddExplanation() {
    const auto output = ReadOutputTail(backend_, progress_.explained_by(), false, kSearchedBytes);
    const auto errors = ReadOutputTail(backend_, progress_.explained_by(), true, kSearchedBytes);
    for (const Status& status : {output.status(), errors.status()}) {
      if (!status.ok()) return absl::IsUnavailable(status) ? status : OkStatus();
    }
    const bool began = progress_.running_us() != 0;
    std::optional<DriverError> error;
    if (began) error = FindException(output->text, errors->text);
    const char* joint = error || !began ? ": " : "; its last output was: ";
    if (!error) error = LastWords(began ? output->text : errors->text);
    if (!error->summary.empty()) {
      progress_.mutable_verdict()->mutable_message()->append(joint).append(error->summary);
    }
    progress_.set_error_trace(error->trace.empty() ? LastWords(errors->text).trace : error->trace);
    return OkStatus();
  }

  StatusOr<Due> Save() {
    RETURN_IF_ERROR(
        backend_.engine.Execute([&](Engine& engine) { LogProgress(engine, progress_); }));
    return Due(kAtOnce);
  }

  const Backend& backend_;
  const SparkRunRow& run_;
  const sparkv1::Task& task_;
  Progress progress_;
  const GangView& gang_;
  SparkNotes& notes_;
  const std::stop_token& stop_;
};

}  // namespace

StatusOr<SparkStepResult> StepSparkRun(const Backend& backend, std::int64_t id, SparkNotes& notes,
                                       const std::stop_token& stop) {
  std::optional<SparkRunRow> run;
  std::map<int, GangView> gangs;
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(run, FindSparkRun(views.db(), id));
    for (int i = 0; run && i < run->plan.tasks_size(); ++i) {
      if (run->tasks[i].state() == sparkv1::FINALIZED) continue;
      ASSIGN_OR_RETURN(gangs[i], ReadGang(views, run->plan, run->plan.tasks(i)));
    }
    return OkStatus();
  }));
  SparkStepResult result{.over = gangs.empty()};
  const auto look_within = [&](Duration due) {
    result.again = std::min(due, result.again.value_or(due));
  };
  for (const auto& [place, gang] : gangs) {
    if (stop.stop_requested()) return result;
    ASSIGN_OR_RETURN(const auto due, TaskStep(backend, *run, place, gang, notes, stop).Take());
    if (due) look_within(*due);
  }
  if (result.over || run->halt || run->plan.timeout_us() == 0) return result;

  const Duration timeout(run->plan.timeout_us());
  const Duration left = FromMicros(run->plan.submitted_us()) + timeout - Now();
  if (left > Duration::zero()) {
    look_within(left);
    return result;
  }
  RETURN_IF_ERROR(HaltSparkRun(backend, run->plan, sparkv1::TIMEDOUT, kSelf,
                               "the run timed out after " + HumanDuration(timeout)));
  return result;
}

Status HaltSparkRun(const Backend& backend, const sparkv1::Plan& plan, sparkv1::Result result,
                    const std::string& requestor, const std::string& message) {
  sparkv1::Change change;
  change.mutable_halted()->set_run(plan.id());
  change.mutable_halted()->mutable_verdict()->set_result(result);
  change.mutable_halted()->mutable_verdict()->set_message(message);
  return backend.engine.ExecuteAfterRecall([&](Engine& engine) {
    std::vector<JobNumber> jobs;
    for (const sparkv1::Task& task : plan.tasks()) {
      if (IsUndecided(engine, task.master_job())) {
        std::ranges::copy(JobsOfTask(task), std::back_inserter(jobs));
      }
    }
    if (jobs.empty()) return;
    engine.NoteSparkChange(change.SerializeAsString());
    engine.Cancel(jobs, requestor, result == sparkv1::CANCELED ? "" : message);
  });
}

std::vector<JobNumber> JobsOfTask(const sparkv1::Task& task) {
  std::vector<JobNumber> jobs(task.workers() + 1);
  std::iota(jobs.begin(), jobs.end(), task.master_job());
  return jobs;
}

}  // namespace armada
