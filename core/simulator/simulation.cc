#include "core/simulator/simulation.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <random>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "core/engine/engine.h"
#include "core/simulator/agenda.h"
#include "core/simulator/sampler.h"
#include "core/simulator/tally.h"

namespace armada {
namespace {

// Any time will do but 1970, which the engine reads as "not yet".
constexpr Time kOrigin = std::chrono::sys_days(std::chrono::year(2000) / 1 / 1);
constexpr SessionId kSession = 1;
constexpr const char* kExecutor = "simulator";
constexpr std::int64_t kJobsPerSubmit = 10'000;
// Rounds in a row in which no job arrives or finishes, beyond one for each job that is live.
constexpr std::int64_t kMostFruitlessRounds = 100'000;

Policy WithWholeRounds(Policy policy) {
  policy.placements_per_round = std::numeric_limits<std::size_t>::max();
  return policy;
}

// Stands in for the users, who submit, and for the executor, which runs what it is told to.
class Simulation {
 public:
  Simulation(const Scenario& scenario, const Observers& observers);

  StatusOr<Results> Play();

 private:
  using BatchId = std::uint32_t;

  struct LiveJob {
    BatchId batch = 0;
    PoolId pool = 0;
    Duration since{};          // Its submit while it waits, and then its placement.
    std::uint64_t finish = 0;  // The agenda's entry for the end of its run; 0 while it waits.
    Id run;
  };

  struct BatchState {
    std::int64_t unfinished = 0;
    std::uint32_t dependencies = 0;
  };

  const Workload::Template& TemplateOf(BatchId batch) const {
    return workload_.templates[workload_.batches[batch].job_template];
  }
  Duration Draw(const Distribution& distribution);

  void SetUp();
  Status CheckTemplates();
  std::optional<std::int64_t> NextCycle();
  bool IsStale(const Agenda::Entry& entry) const;
  Status Handle(const Agenda::Entry& entry);
  void RunRound(std::int64_t cycle);
  Status Stuck(bool restless);

  void AddGroup(const Workload::Template& from, std::int64_t jobs,
                const std::optional<logv1::Gang>& gang, Submission& submission) const;
  Status Submit(Submission submission, std::span<const BatchId> batch_of_group);
  Status SubmitBatch(BatchId batch);
  Status Resubmit(const std::vector<BatchId>& members);
  void CompleteBatch(BatchId batch);

  void Start(const Order& order);
  void Finish(JobNumber number);
  void Preempt(const std::vector<JobNumber>& stopped);
  Duration Release(JobNumber number, LiveJob& job, v1::Cause cause);
  void SendReports();

  const Scenario& scenario_;
  const Workload& workload_;
  const Observers& observers_;
  Engine engine_;
  Agenda agenda_;
  std::mt19937_64 random_;
  RunningTotals tally_;
  std::optional<Sampler> sampler_;

  Duration now_{};
  std::optional<std::int64_t> round_due_;  // The cycle that needs a round even if nothing happens.
  std::int64_t fruitless_rounds_ = 0;
  absl::flat_hash_map<JobNumber, LiveJob> live_;
  std::vector<BatchState> batches_;
  std::vector<JobCounts> counts_;  // By queue, which the workload and the engine number alike.
  // The preempted jobs and gangs that are yet to come back, by the first one's old number.
  absl::flat_hash_map<JobNumber, std::vector<BatchId>> returning_;
  std::vector<RunReport> reports_;
};

Simulation::Simulation(const Scenario& scenario, const Observers& observers)
    : scenario_(scenario),
      workload_(scenario.workload),
      observers_(observers),
      engine_(JobDb(), MakeFairScheduler(WithWholeRounds(scenario.policy)), workload_.seed),
      agenda_(scenario.cycle),
      random_(workload_.seed),
      tally_(scenario) {
  if (observers.sample) sampler_.emplace(scenario, observers.sample);
}

StatusOr<Results> Simulation::Play() {
  SetUp();
  RETURN_IF_ERROR(CheckTemplates());
  const Duration until = scenario_.until.value_or(kMaxSimulatedTime);
  std::optional<std::int64_t> cycle;
  while ((cycle = NextCycle())) {
    agenda_.SetNextCycle(*cycle);
    while (!agenda_.empty() && agenda_.front().cycle <= *cycle && agenda_.front().time <= until) {
      const Agenda::Entry entry = agenda_.front();
      agenda_.Pop();
      if (!IsStale(entry)) RETURN_IF_ERROR(Handle(entry));
    }
    if (*cycle * scenario_.cycle > until) break;
    RunRound(*cycle);
    if (observers_.progress) observers_.progress(now_, tally_.finished(), tally_.jobs());
    if (tally_.finished() == tally_.jobs()) break;
    if (++fruitless_rounds_ > kMostFruitlessRounds + std::ssize(live_))
      return Stuck(/*restless=*/true);
  }

  if (tally_.finished() == tally_.jobs()) return tally_.Conclude(engine_.db(), std::nullopt);
  if (!cycle) return Stuck(/*restless=*/false);
  if (!scenario_.until) {
    return InvalidArgument(
        "the workload takes over 100 years; shorten it, or give a time to stop at with --until");
  }
  now_ = until;
  // In a fixed order, since a sum of doubles depends on it.
  std::vector<JobNumber> running;
  for (const auto& [number, job] : live_) {
    if (job.finish != 0) running.push_back(number);
  }
  std::ranges::sort(running);
  for (const JobNumber number : running) Release(number, live_.at(number), v1::CAUSE_STOPPED);
  return tally_.Conclude(engine_.db(), until);
}

// Not std::exponential_distribution, whose numbers differ from one library to the next.
Duration Simulation::Draw(const Distribution& distribution) {
  if (distribution.tail_mean == Duration::zero()) return distribution.minimum;
  const double uniform = std::ldexp(static_cast<double>(random_() >> 11U), -53);
  const double tail = -std::log1p(-uniform) * static_cast<double>(distribution.tail_mean.count());
  return distribution.minimum + Duration(std::llround(tail));
}

void Simulation::SetUp() {
  engine_.SetTime(kOrigin);
  logv1::NodesDeclared nodes;
  nodes.set_executor(kExecutor);
  nodes.mutable_nodes()->Add(scenario_.clusters.nodes.begin(), scenario_.clusters.nodes.end());
  engine_.DeclareNodes(std::move(nodes));
  engine_.runs().Connect({.executor = kExecutor, .session = kSession, .epoch = "1"});

  for (const Workload::Queue& from : workload_.queues) {
    logv1::QueueUpserted queue;
    queue.set_name(from.name);
    queue.set_priority_factor(1 / from.weight);
    engine_.UpsertQueue(std::move(queue));
    counts_.push_back({.running = std::vector<std::int64_t>(engine_.db().pools().size())});
  }
  for (BatchId id = 0; id < workload_.batches.size(); ++id) {
    const Workload::Batch& batch = workload_.batches[id];
    batches_.push_back({TemplateOf(id).jobs, batch.dependencies});
    if (batch.dependencies == 0) agenda_.Add(batch.delay, Agenda::Kind::kSubmit, id);
  }
}

Status Refusal(const Workload::Template& refused, const Admission::Rejection& rejection) {
  return InvalidArgument("{}: its jobs can never run: {}", refused.origin, rejection.reason);
}

// So that a mistake in the last template does not wait for the end of a long simulation.
Status Simulation::CheckTemplates() {
  for (const Workload::Template& checked : workload_.templates) {
    if (checked.jobs == 0) continue;
    const std::int64_t together = checked.gang ? checked.gang->cardinality() : 1;
    Submission submission;
    AddGroup(checked, std::min(checked.jobs, together), checked.gang, submission);
    const Admission admission = engine_.Check(submission);
    if (!admission.rejections.empty()) return Refusal(checked, admission.rejections.front());
  }
  return OkStatus();
}

// The next cycle in which a round could do something. Those before it are skipped.
std::optional<std::int64_t> Simulation::NextCycle() {
  while (!agenda_.empty() && IsStale(agenda_.front())) agenda_.Pop();
  if (agenda_.empty()) return round_due_;
  return std::min(agenda_.front().cycle, round_due_.value_or(agenda_.front().cycle));
}

// Whether it is the end of a run that was preempted first.
bool Simulation::IsStale(const Agenda::Entry& entry) const {
  if (entry.kind != Agenda::Kind::kFinish) return false;
  const auto job = live_.find(entry.subject);
  return job == live_.end() || job->second.finish != entry.sequence;
}

Status Simulation::Handle(const Agenda::Entry& entry) {
  now_ = entry.time;
  if (entry.kind == Agenda::Kind::kResubmit) {
    return Resubmit(returning_.extract(entry.subject).mapped());
  }
  fruitless_rounds_ = 0;
  if (entry.kind == Agenda::Kind::kSubmit) return SubmitBatch(entry.subject);
  Finish(entry.subject);
  return OkStatus();
}

void Simulation::RunRound(std::int64_t cycle) {
  now_ = cycle * scenario_.cycle;
  agenda_.SetNextCycle(cycle + 1);
  engine_.SetTime(kOrigin + now_);
  SendReports();
  bool again = engine_.Schedule(/*may_lease_ahead=*/false);
  tally_.CountRound();

  // Jobs that take the room of preempted ones are started once those are reported to have ended.
  std::vector<JobNumber> stopped;
  do {
    stopped.clear();
    const Output output = engine_.TakeOutput();
    for (const Order& order : output.orders) {
      if (order.kind == Order::Kind::kStart) Start(order);
      if (order.kind == Order::Kind::kStop) {
        stopped.push_back(*engine_.db().FindJobOfRun(order.run));
      }
      again = again || order.kind != Order::Kind::kForget;
    }
    Preempt(stopped);
  } while (!stopped.empty());

  round_due_.reset();
  if (again) {
    round_due_ = cycle + 1;
  } else if (const std::optional<Duration> delay = engine_.runs().NextRoundDelay()) {
    round_due_ = std::max(cycle + 1, agenda_.CycleAt(now_ + std::min(*delay, kMaxSimulatedTime)));
  }
  if (sampler_) sampler_->Take(now_, engine_, counts_);
}

Status Simulation::Stuck(bool restless) {
  JobNumber oldest = std::numeric_limits<JobNumber>::max();
  for (const auto& [number, job] : live_) {
    if (job.finish == 0) oldest = std::min(oldest, number);
  }
  const std::string cause = restless
                                ? fmt::format("no job has finished in {} rounds", fruitless_rounds_)
                                : "nothing runs and nothing more will be submitted";
  const std::string fix = "change the jobs, the nodes or the scheduling configuration";
  if (!live_.contains(oldest)) {
    return InvalidArgument("at {} {}; {}", HumanDuration(now_), cause, fix);
  }
  return InvalidArgument("{}: at {} {}, and its jobs still wait ({}); {}",
                         TemplateOf(live_.at(oldest).batch).origin, HumanDuration(now_), cause,
                         engine_.WhyWaiting(oldest), fix);
}

void Simulation::AddGroup(const Workload::Template& from, std::int64_t jobs,
                          const std::optional<logv1::Gang>& gang, Submission& submission) const {
  logv1::JobsSubmitted& group = submission.groups.emplace_back();
  group.set_queue(workload_.queues[from.queue].name);
  group.add_specs();
  *group.add_shapes() = from.shape;
  group.mutable_jobs()->Reserve(static_cast<int>(jobs));
  for (std::int64_t i = 0; i < jobs; ++i) {
    logv1::JobsSubmitted::Job& job = *group.add_jobs();
    job.set_priority(from.priority);
    // The engine frees a gang's id once the gang is complete, so one id serves for many.
    if (gang) *job.mutable_gang() = *gang;
  }
}

Status Simulation::Submit(Submission submission, std::span<const BatchId> batch_of_group) {
  engine_.SetTime(kOrigin + now_);
  const Admission admission = engine_.Check(submission);
  if (!admission.rejections.empty()) {
    return Refusal(TemplateOf(batch_of_group.front()), admission.rejections.front());
  }
  JobNumber number = admission.first_job;
  for (std::size_t group = 0; group < batch_of_group.size(); ++group) {
    const BatchId batch = batch_of_group[group];
    const int jobs = submission.groups[group].jobs_size();
    for (int i = 0; i < jobs; ++i) live_[number++] = {.batch = batch, .since = now_};
    counts_[TemplateOf(batch).queue].queued += jobs;
  }
  engine_.Submit(std::move(submission), admission);
  return OkStatus();
}

Status Simulation::SubmitBatch(BatchId batch) {
  const Workload::Template& from = TemplateOf(batch);
  if (from.jobs == 0) CompleteBatch(batch);
  for (std::int64_t left = from.jobs; left > 0; left -= kJobsPerSubmit) {
    Submission submission;
    AddGroup(from, std::min(left, kJobsPerSubmit), from.gang, submission);
    RETURN_IF_ERROR(Submit(std::move(submission), {&batch, 1}));
  }
  return OkStatus();
}

Status Simulation::Resubmit(const std::vector<BatchId>& members) {
  // Members that had finished do not come back, so the gang may now be smaller.
  std::optional<logv1::Gang> gang;
  if (members.size() > 1) {
    gang = TemplateOf(members.front()).gang;
    gang->set_id(gang->id() + " (resubmitted)");
    gang->set_cardinality(members.size());
  }
  Submission submission;
  for (const BatchId batch : members) AddGroup(TemplateOf(batch), 1, gang, submission);
  return Submit(std::move(submission), members);
}

void Simulation::CompleteBatch(BatchId batch) {
  for (const BatchId dependent : workload_.batches[batch].dependents) {
    if (--batches_[dependent].dependencies > 0) continue;
    agenda_.Add(now_ + workload_.batches[dependent].delay, Agenda::Kind::kSubmit, dependent);
  }
}

void Simulation::Start(const Order& order) {
  LiveJob& job = live_.at(order.job);
  const Workload::Template& from = TemplateOf(job.batch);
  tally_.CountStart(from.queue, now_ - job.since);
  const Duration pending = Draw(scenario_.clusters.pending_delay);
  const Duration runtime = Draw(from.runtime);
  job.finish = agenda_.Add(now_ + pending + runtime, Agenda::Kind::kFinish, order.job);
  job.since = now_;
  job.run = order.run;
  job.pool = engine_.db().nodes()[order.node].pool;
  --counts_[from.queue].queued;
  ++counts_[from.queue].running[job.pool];
}

void Simulation::Finish(JobNumber number) {
  const auto job = live_.find(number);
  const BatchId batch = job->second.batch;
  Release(number, job->second, v1::CAUSE_EXITED);
  live_.erase(job);
  tally_.CountFinish(TemplateOf(batch).queue, now_);
  if (--batches_[batch].unfinished == 0) CompleteBatch(batch);
}

void Simulation::Preempt(const std::vector<JobNumber>& stopped) {
  std::map<JobNumber, std::vector<JobNumber>> together;
  for (const JobNumber number : stopped) {
    const JobNumber gang = engine_.db().jobs().at(number).gang;
    together[gang != 0 ? gang : number].push_back(number);
    LiveJob& job = live_.at(number);
    tally_.CountPreemption(TemplateOf(job.batch).queue, Release(number, job, v1::CAUSE_STOPPED));
  }
  SendReports();

  for (const auto& [first, members] : together) {
    Duration delay{};  // A gang is back when its last member is.
    for (const JobNumber number : members) {
      const BatchId batch = live_.at(number).batch;
      if (engine_.db().FindJob(number) != nullptr) {  // A retry rule has kept it in its queue.
        ++counts_[TemplateOf(batch).queue].queued;
        continue;
      }
      live_.erase(number);
      returning_[first].push_back(batch);
      delay = std::max(delay, Draw(scenario_.clusters.resubmit_delay));
    }
    if (returning_.contains(first)) agenda_.Add(now_ + delay, Agenda::Kind::kResubmit, first);
  }
}

// Ends the job's run, and returns how long it held its room. The engine hears by the next round.
Duration Simulation::Release(JobNumber number, LiveJob& job, v1::Cause cause) {
  const Duration held = now_ - job.since;
  const JobDb& db = engine_.db();
  tally_.CountUse(job.pool, db.shape(db.jobs().at(number).shape).requests, held);
  --counts_[TemplateOf(job.batch).queue].running[job.pool];
  job.finish = 0;
  job.since = now_;

  RunReport& report = reports_.emplace_back();
  report.run = job.run;
  report.outcome.emplace().set_cause(cause);
  if (cause == v1::CAUSE_EXITED) report.outcome->set_exit_code(0);
  return held;
}

void Simulation::SendReports() {
  if (reports_.empty()) return;
  engine_.runs().Report(kSession, reports_);
  reports_.clear();
}

}  // namespace

StatusOr<Results> Simulate(const Scenario& scenario, const Observers& observers) {
  return Simulation(scenario, observers).Play();
}

}  // namespace armada
