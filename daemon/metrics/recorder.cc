#include "daemon/metrics/recorder.h"

#include <array>

#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

constexpr std::array kWorkBounds = {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
                                    0.05,   0.1,     0.25,   0.5,   1.0,    2.5,   10.0};
constexpr std::array kWaitBounds = {0.005, 0.01, 0.025, 0.1,   0.25,   1.0,     2.5,
                                    10.0,  30.0, 120.0, 600.0, 3600.0, 21600.0, 86400.0};

// By Transition.
constexpr std::array kTransitionNames = {"submitted", "leased",    "running", "requeued",
                                         "forwarded", "succeeded", "failed",  "cancelled",
                                         "preempted", "rejected"};
static_assert(kTransitionNames.size() == static_cast<std::size_t>(Transition::kRejected) + 1);

std::string LabelOfCause(v1::Cause cause) {
  if (cause == v1::CAUSE_UNSPECIFIED) return "unknown";
  return Lower(v1::Cause_Name(cause).substr(std::string_view("CAUSE_").size()));
}

}  // namespace

MetricsRecorder::MetricsRecorder()
    : started_(Now()),
      rounds_(kWorkBounds),
      commits_(kWorkBounds),
      submit_to_start_(kWaitBounds),
      lease_to_start_(kWaitBounds) {}

void MetricsRecorder::OnLead(Position position) {
  const std::scoped_lock lock(own_mutex_);
  own_after_ = own_through_ = position;
}

void MetricsRecorder::OnAppending(Position through) {
  const std::scoped_lock lock(own_mutex_);
  own_through_ = through;
}

void MetricsRecorder::OnAppendFailed(Position position) {
  ++failed_commits_;
  OnAppending(position);
}

bool MetricsRecorder::Wants(Position record) {
  const std::scoped_lock lock(own_mutex_);
  return record > own_after_ && record <= own_through_;
}

void MetricsRecorder::Add(const Transitions& transitions) {
  for (const Duration wait : transitions.submit_to_start) submit_to_start_.Observe(wait);
  for (const Duration wait : transitions.lease_to_start) lease_to_start_.Observe(wait);
  const std::scoped_lock lock(counts_mutex_);
  for (const auto& [queue, counts] : transitions.by_queue) {
    Transitions::Counts& sums = counts_[labels_.queues.Of(queue)];
    for (const auto& [key, count] : counts) {
      // An executor may send any number for a cause.
      sums[{key.first, v1::Cause_IsValid(key.second) ? key.second : v1::CAUSE_UNSPECIFIED}] +=
          count;
    }
  }
}

void MetricsRecorder::AddTo(Exposition& page) {
  MetricFamily& changes =
      page.Counter("armada_job_state_changes_total", "Jobs that entered a state.");
  MetricFamily& failures =
      page.Counter("armada_job_failures_total", "Jobs that failed, by how their last run ended.");
  MetricFamily& retries =
      page.Counter("armada_job_retries_total", "Jobs that were requeued, by how their run ended.");
  // A rate misses the step by which a series first appears.
  for (const std::string_view queue : labels_.queues.InUse()) {
    for (const char* state : kTransitionNames) changes.Add({{"queue", queue}, {"state", state}}, 0);
  }
  std::unique_lock lock(counts_mutex_);
  const std::map<std::string_view, Transitions::Counts> all = counts_;
  lock.unlock();
  for (const auto& [queue, counts] : all) {
    for (const auto& [key, count] : counts) {
      const auto [transition, cause] = key;
      const auto value = static_cast<double>(count);
      const char* state = kTransitionNames.at(static_cast<std::size_t>(transition));
      changes.Add({{"queue", queue}, {"state", state}}, value);
      if (transition != Transition::kFailed && transition != Transition::kRequeued) continue;
      (transition == Transition::kFailed ? failures : retries)
          .Add({{"queue", queue}, {"cause", LabelOfCause(cause)}}, value);
    }
  }

  page.Counter("armada_commit_failures_total", "Writes to the event log that failed.")
      .Add(static_cast<double>(failed_commits_));
  page.AddHistogram("armada_scheduling_round_duration_seconds", "Time of a scheduling round.",
                    rounds_);
  page.AddHistogram("armada_commit_duration_seconds", "Time of a durable write to the event log.",
                    commits_);
  page.AddHistogram("armada_job_start_latency_seconds",
                    "Time from a job's submit to the start of its first attempt.",
                    submit_to_start_);
  page.AddHistogram("armada_run_start_latency_seconds", "Time from a run's lease to its start.",
                    lease_to_start_);
}

}  // namespace armada
