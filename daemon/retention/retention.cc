#include "daemon/retention/retention.h"

#include <malloc.h>
#include <pthread.h>

#include <algorithm>
#include <utility>

#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/logging/logging.h"
#include "daemon/retention/choice.h"

namespace armada {
namespace {

// Leaves room, so that the next few jobs do not bring on another prune.
constexpr double kFillAfterPrune = 0.9;

void LogReport(const PruneReport& report) {
  const std::string freed = HumanBytes(report.history_bytes + report.log_bytes +
                                       report.output_bytes + report.snapshot_bytes);
  if (report.logs != 0) {
    LogInfo("pruned {}the logs of {}, freeing {}",
            report.jobs == 0 ? "" : Count(report.jobs, "job") + " and ",
            Count(report.logs, report.jobs == 0 ? "job" : "other job"), freed);
  } else if (report.jobs != 0) {
    LogInfo("pruned {}, freeing {}", Count(report.jobs, "job"), freed);
  }
}

}  // namespace

Retention::Retention(Stores stores, const RetentionPolicy& policy)
    : stores_(std::move(stores)),
      policy_(policy),
      subscription_(stores_.backend.views.WatchAll([this] {
        const std::scoped_lock lock(mutex_);
        if (!std::exchange(jobs_changed_, true)) changed_.notify_one();
      })) {}

void Retention::Start() {
  thread_ = {};
  const std::scoped_lock lock(mutex_);
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
  stop_ = thread_.get_stop_source();
}

void Retention::Stop() {
  std::unique_lock lock(mutex_);
  const std::stop_source stop = stop_;
  lock.unlock();
  stop.request_stop();
}

Retention::~Retention() = default;

RetentionPolicy Retention::policy() {
  const std::scoped_lock lock(mutex_);
  return policy_;
}

void Retention::SetPolicy(const RetentionPolicy& policy) {
  const std::scoped_lock lock(mutex_);
  policy_ = policy;
  policy_is_new_ = true;
  changed_.notify_one();
}

StatusOr<PruneReport> Retention::Prune(const PruneOrder& order) {
  const std::scoped_lock lock(pruning_);
  std::unique_lock looking(mutex_);
  const std::stop_token stop = stop_.get_token();
  looking.unlock();
  StatusOr<PruneReport> report = RunPrune(stores_, order, stop);
  malloc_trim(0);
  if (report.ok() && !order.dry_run) LogReport(*report);
  if (report.ok() && !report->problem.ok()) shrunk_ = false;
  if (absl::IsCancelled(report.ok() ? report->problem : report.status())) {
    return Unavailable("the daemon stopped before the prune was done");
  }
  return report;
}

void Retention::Run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "retention");
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    const RetentionPolicy policy = policy_;
    policy_is_new_ = false;
    jobs_changed_ = false;
    lock.unlock();
    const StatusOr<std::optional<Time>> due = Look(policy.limits, stop);
    malloc_trim(0);
    if (!due.ok() && !stop.stop_requested()) {
      LogWarning("cannot apply the retention limits: {}", Message(due.status()));
    }
    lock.lock();

    // These times are on the wall clock, which goes on while a laptop sleeps.
    const Time earliest = Now() + policy.check_interval;
    const auto changed = [&] { return policy_is_new_ || jobs_changed_; };
    if (due.ok() && *due) {
      changed_.wait_until(lock, stop, std::max(**due, earliest), changed);
    } else if (due.ok()) {
      changed_.wait(lock, stop, changed);
    }
    changed_.wait_until(lock, stop, earliest, [&] { return policy_is_new_; });
  }
}

StatusOr<std::optional<Time>> Retention::Look(const KeepLimits& limits,
                                              const std::stop_token& stop) {
  const std::scoped_lock lock(pruning_);
  RETURN_IF_ERROR(ClaimBlobs(stores_));
  DueTimes due;
  const auto is_set = [](const KeepLimit& limit) { return limit.max_age || limit.max_bytes; };
  if (is_set(limits.history) || is_set(limits.logs)) {
    // This only looks, and must get as far as pruning on a full disk.
    ASSIGN_OR_RETURN(const std::int64_t log_bytes, stores_.log.StoredBytes());
    ASSIGN_OR_RETURN(const Inventory inventory, Survey(stores_.backend.views, stores_.backend.blobs,
                                                       log_bytes, {.stale = true}, stop));
    due = FindDueTimes(inventory, limits);
  }

  const Time now = Now();
  PruneOrder order{.limits = limits, .fill = kFillAfterPrune};
  if (!due.history || *due.history > now) order.limits.history = {};
  if (!due.logs || *due.logs > now) order.limits.logs = {};
  ASSIGN_OR_RETURN(const bool unfinished, HasUnfinishedPrune(stores_.backend.views, stores_.log));
  if (unfinished || (due.spare_parts && *due.spare_parts <= now) || is_set(order.limits.history) ||
      is_set(order.limits.logs)) {
    ASSIGN_OR_RETURN(const PruneReport report, RunPrune(stores_, order, stop));
    LogReport(report);
    shrunk_ = report.problem.ok();
    RETURN_IF_ERROR(report.problem);
    return now;
  }

  // A prune may have been cut short after it wrote a base, and before it erased the rest.
  if (!shrunk_) {
    ASSIGN_OR_RETURN(const std::unique_ptr<LogReader> reader, stores_.log.NewReader());
    ASSIGN_OR_RETURN(const Position base, reader->FindBase());
    if (base != 0) RETURN_IF_ERROR(stores_.log.Shrink(stop));
    shrunk_ = true;
  }
  std::optional<Time> first;
  for (const std::optional<Time>& time : {due.history, due.logs, due.spare_parts}) {
    if (time) first = std::min(first.value_or(*time), *time);
  }
  return first;
}

}  // namespace armada
