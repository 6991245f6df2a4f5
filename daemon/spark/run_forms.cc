#include "daemon/spark/run_forms.h"

#include <algorithm>
#include <array>
#include <set>

#include "core/base/text.h"
#include "core/http/urls.h"

namespace armada {
namespace {

struct StateNames {
  const char* own;
  const char* life_cycle;
  const char* message;
};

// By sparkv1::State.
constexpr auto kStateNames = std::to_array<StateNames>({
    {"Planned", "QUEUED", "waiting for room"},
    {"Provisioning", "PENDING", "starting its cluster"},
    {"Running", "RUNNING", "running"},
    {"Completed", "TERMINATING", "stopping its cluster"},
    {"Finalized", "TERMINATED", "succeeded"},
});

constexpr std::size_t kMostFailuresNamed = 3;

std::int64_t Millis(std::int64_t micros) { return micros / 1000; }

std::int64_t MillisBetween(std::int64_t from_us, std::int64_t to_us) {
  return from_us == 0 ? 0 : Millis(std::max<std::int64_t>(to_us - from_us, 0));
}

bool WasSkipped(sparkv1::Result result) {
  return result == sparkv1::EXCLUDED || result == sparkv1::UPSTREAM_FAILED ||
         result == sparkv1::UPSTREAM_CANCELED;
}

bool CountsAsSuccess(sparkv1::Result result) {
  return result == sparkv1::SUCCESS || result == sparkv1::EXCLUDED;
}

sparkv1::State StateOfRun(const SparkRunRow& run) {
  using sparkv1::Progress;
  const sparkv1::State least = std::ranges::min(run.tasks, {}, &Progress::state).state();
  if (least >= sparkv1::COMPLETED) return least;
  // It never goes back, as between two tasks.
  if (std::ranges::any_of(run.tasks, &Progress::running_us)) return sparkv1::RUNNING;
  return std::ranges::any_of(run.tasks, &Progress::provisioning_us) ? sparkv1::PROVISIONING
                                                                    : sparkv1::PLANNED;
}

void SetState(sparkv1::State state, const sparkv1::Verdict& verdict, v1::SparkRun& shown) {
  const StateNames& names = kStateNames.at(state);
  shown.set_placement_state(names.own);
  v1::SparkRun::State& told = *shown.mutable_state();
  told.set_life_cycle_state(names.life_cycle);
  told.set_state_message(names.message);
  if (state != sparkv1::FINALIZED) return;
  if (WasSkipped(verdict.result())) told.set_life_cycle_state("SKIPPED");
  told.set_result_state(sparkv1::Result_Name(verdict.result()));
  if (!verdict.message().empty()) told.set_state_message(verdict.message());
  told.set_user_cancelled_or_timedout(verdict.result() == sparkv1::CANCELED ||
                                      verdict.result() == sparkv1::TIMEDOUT);
}

void SetDurations(const sparkv1::Progress& task, v1::SparkRun& shown) {
  shown.set_setup_duration(MillisBetween(
      task.provisioning_us(), task.running_us() != 0 ? task.running_us() : task.completed_us()));
  shown.set_execution_duration(MillisBetween(task.running_us(), task.completed_us()));
  shown.set_cleanup_duration(MillisBetween(task.completed_us(), task.finalized_us()));
}

v1::SparkRun CommonPart(const sparkv1::Plan& plan, const std::string& origin) {
  v1::SparkRun shown;
  shown.set_job_id(plan.id());
  shown.set_run_name(plan.name().empty() ? "Untitled" : plan.name());
  shown.set_run_page_url(
      fmt::format("{}/lookout/set?{}", origin,
                  EncodeForm({{"queue", plan.queue()}, {"name", plan.job_set()}})));
  return shown;
}

}  // namespace

sparkv1::Verdict VerdictOfRun(const SparkRunRow& run) {
  if (run.halt) return *run.halt;
  if (run.tasks.size() == 1) return run.tasks.front().verdict();

  std::set<std::string_view> inner;
  for (const sparkv1::Task& task : run.plan.tasks()) {
    inner.insert(task.depends_on().begin(), task.depends_on().end());
  }
  std::vector<std::string> failures;
  bool leaf_failed = false;
  bool leaf_cancelled = false;
  for (int i = 0; i < run.plan.tasks_size(); ++i) {
    const std::string& key = run.plan.tasks(i).key();
    const sparkv1::Verdict& own = run.tasks[i].verdict();
    if (CountsAsSuccess(own.result())) continue;
    if (!WasSkipped(own.result()))
      failures.push_back(fmt::format("task {}: {}", key, own.message()));
    if (inner.contains(key)) continue;
    const bool cancelled =
        own.result() == sparkv1::CANCELED || own.result() == sparkv1::UPSTREAM_CANCELED;
    (cancelled ? leaf_cancelled : leaf_failed) = true;
  }
  sparkv1::Verdict verdict;
  verdict.set_result(leaf_failed        ? sparkv1::FAILED
                     : leaf_cancelled   ? sparkv1::CANCELED
                     : failures.empty() ? sparkv1::SUCCESS
                                        : sparkv1::SUCCESS_WITH_FAILURES);
  if (failures.size() > kMostFailuresNamed) {
    const std::size_t more = failures.size() - kMostFailuresNamed;
    failures.resize(kMostFailuresNamed);
    failures.push_back(fmt::format("and {} more", more));
  }
  verdict.set_message(Join(failures, "; "));
  return verdict;
}

v1::SparkRun DescribeSparkRun(const SparkRunRow& run, const std::string& origin) {
  const sparkv1::Plan& plan = run.plan;
  v1::SparkRun shown = CommonPart(plan, origin);
  shown.set_run_id(plan.id());
  shown.set_run_type("SUBMIT_RUN");
  shown.set_ident(plan.ident());
  shown.set_creator_user_name(plan.owner());
  shown.set_armada_queue(plan.queue());
  shown.set_armada_job_set(plan.job_set());
  shown.set_start_time(Millis(plan.submitted_us()));
  if (!plan.git_url().empty()) {
    shown.mutable_git_source()->set_git_url(plan.git_url());
    shown.mutable_git_source()->mutable_git_snapshot()->set_used_commit(plan.git_commit());
  }
  SetState(StateOfRun(run), run.active ? sparkv1::Verdict() : VerdictOfRun(run), shown);
  for (int i = 0; i < plan.tasks_size(); ++i)
    *shown.add_tasks() = DescribeSparkTask(run, i, origin);
  if (run.active) return shown;

  const std::int64_t ended_us =
      std::ranges::max(run.tasks, {}, &sparkv1::Progress::finalized_us).finalized_us();
  shown.set_end_time(Millis(ended_us));
  shown.set_run_duration(MillisBetween(plan.submitted_us(), ended_us));
  if (run.tasks.size() == 1) SetDurations(run.tasks.front(), shown);
  return shown;
}

v1::SparkRun DescribeSparkTask(const SparkRunRow& run, int place, const std::string& origin) {
  const sparkv1::Task& task = run.plan.tasks(place);
  const sparkv1::Progress& progress = run.tasks[place];
  v1::SparkRun shown = CommonPart(run.plan, origin);
  shown.set_run_id(progress.task());
  shown.set_task_key(task.key());
  shown.set_run_if(task.run_if());
  shown.set_start_time(Millis(progress.provisioning_us() != 0 ? progress.provisioning_us()
                                                              : progress.completed_us()));
  shown.set_end_time(Millis(progress.finalized_us()));
  SetDurations(progress, shown);
  SetState(progress.state(), progress.verdict(), shown);
  for (const std::string& key : task.depends_on()) {
    shown.add_depends_on()->set_task_key(key);
    const auto parent = std::ranges::find(run.plan.tasks(), key, &sparkv1::Task::key);
    if (progress.state() == sparkv1::PLANNED &&
        run.tasks[parent - run.plan.tasks().begin()].state() < sparkv1::COMPLETED) {
      shown.mutable_state()->set_life_cycle_state("BLOCKED");
      shown.mutable_state()->set_state_message("waiting for task " + key);
    }
  }
  return shown;
}

}  // namespace armada
