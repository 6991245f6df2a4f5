#include "daemon/spark/conductor.h"

#include <limits>
#include <utility>

#include "daemon/logging/logging.h"
#include "daemon/notify/workers.h"

namespace armada {
namespace {

// A step mostly waits: for a commit, or for a master's answer.
constexpr std::size_t kMostSteps = 32;
constexpr auto kRetryDelay = std::chrono::seconds(1);
constexpr auto kLongestRest = std::chrono::minutes(1);

}  // namespace

void SparkConductor::Start() {
  const std::scoped_lock lock(mutex_);
  leading_ = true;
  listed_ = false;
  EnsureThread();
}

void SparkConductor::Stop() {
  std::unique_lock lock(mutex_);
  leading_ = false;
  std::jthread thread = std::move(thread_);
  lock.unlock();
  thread = {};
  lock.lock();
  // A subscription ends without the lock, which its waker takes.
  const std::map<std::int64_t, Entry> dropped = std::exchange(runs_, {});
  lock.unlock();
}

void SparkConductor::Attend(const sparkv1::Plan& plan) {
  const auto stir = [this, id = plan.id()] {
    const std::scoped_lock lock(mutex_);
    if (const auto found = runs_.find(id); found != runs_.end()) found->second.due = {};
    stirred_ = true;
    changed_.notify_one();
  };
  Subscription changes = backend_.views.Watch(plan.queue(), plan.job_set(), stir);
  const std::scoped_lock lock(mutex_);
  if (!leading_ || runs_.contains(plan.id())) return;
  runs_[plan.id()].changes = std::move(changes);
  stirred_ = true;
  changed_.notify_one();
  EnsureThread();
}

void SparkConductor::EnsureThread() {
  if (std::exchange(looping_, true)) return;
  thread_ = std::jthread([this](const std::stop_token& stop) { Loop(stop); });
}

void SparkConductor::Loop(const std::stop_token& stop) {
  Workers workers(kMostSteps);  // They end after the lock is let go.
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested() && (!listed_ || !runs_.empty())) {
    stirred_ = false;
    if (!listed_) {
      lock.unlock();
      const bool listed = AttendAll().ok();
      lock.lock();
      listed_ = listed;
    }
    const Clock::time_point now = Clock::now();
    Clock::time_point next = now + (listed_ ? kLongestRest : kRetryDelay);
    std::vector<Subscription> ended;
    for (auto each = runs_.begin(); each != runs_.end();) {
      Entry& entry = each->second;
      if (entry.over) {
        ended.push_back(std::move(entry.changes));
        each = runs_.erase(each);
        continue;
      }
      if (!entry.busy && entry.due <= now) {
        entry.busy = true;
        entry.due = now + kLongestRest;
        workers.Post([this, id = each->first, &entry, stop] { Step(id, entry, stop); });
      }
      if (!entry.busy) next = std::min(next, entry.due);
      ++each;
    }
    lock.unlock();
    ended.clear();
    lock.lock();
    changed_.wait_until(lock, stop, next, [&] { return stirred_ || (listed_ && runs_.empty()); });
  }
  looping_ = false;
}

Status SparkConductor::AttendAll() {
  std::vector<sparkv1::Plan> plans;
  RETURN_IF_ERROR(backend_.views.Read([&](ViewReader& views) {
    return VisitSparkRuns(views.db(), std::numeric_limits<std::int64_t>::max(), /*active=*/true,
                          [&](std::int64_t id, const std::string&) {
                            ASSIGN_OR_RETURN(auto run, FindSparkRun(views.db(), id));
                            if (!run) return OkStatus();
                            run->plan.clear_tasks();
                            plans.push_back(std::move(run->plan));
                            return OkStatus();
                          });
  }));
  for (const sparkv1::Plan& plan : plans) Attend(plan);
  return OkStatus();
}

void SparkConductor::Step(std::int64_t run, Entry& entry, const std::stop_token& stop) {
  const StatusOr<SparkStepResult> result = StepSparkRun(backend_, run, entry.notes, stop);
  if (std::exchange(entry.trouble, result.status()) != result.status() && !result.ok() &&
      !stop.stop_requested()) {
    LogWarning("Spark run {} is held up: {}", run, Message(result.status()));
  }
  const std::optional<Duration> again = result.ok() ? result->again : kRetryDelay;
  const std::scoped_lock lock(mutex_);
  entry.busy = false;
  entry.over = result.ok() && result->over;
  if (again) entry.due = std::min<Clock::time_point>(entry.due, Clock::now() + *again);
  stirred_ = true;
  changed_.notify_one();
}

}  // namespace armada
