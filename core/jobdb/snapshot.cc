// JobDb as a snapshot: its policies, queues, nodes and holds, its jobs in order, then its runs.

#include <algorithm>
#include <span>

#include "core/jobdb/job_db.h"

namespace armada {
namespace {

constexpr std::size_t kJobsPerPart = 10'000;

void SaveQueues(const JobDb& db, logv1::SnapshotPart& part) {
  for (const auto& [name, policy] : db.retry_policies()) {
    *part.add_events()->mutable_retry_policy_upserted() = policy;
  }
  for (const Queue& queue : db.queues()) {
    logv1::QueueUpserted& event = *part.add_events()->mutable_queue_upserted();
    event = queue.settings;
    event.set_name(queue.name);
    event.set_priority_factor(queue.priority_factor);
    event.set_cordoned(queue.cordoned);
    if (!queue.exists) part.add_events()->mutable_queue_deleted()->set_name(queue.name);
  }
}

void SaveNodes(const JobDb& db, logv1::SnapshotPart& part) {
  // Nodes that are gone may still have runs, so all are declared, and then those that remain.
  for (const bool present_only : {false, true}) {
    std::map<std::string, logv1::NodesDeclared> executors;
    for (const Node& node : db.nodes()) {
      logv1::NodesDeclared& event = executors[node.executor];
      event.set_executor(node.executor);
      if (node.present || !present_only) *event.add_nodes() = node.definition;
    }
    for (auto& [name, event] : executors) {
      *part.add_events()->mutable_nodes_declared() = std::move(event);
    }
  }
  for (const auto& [name, cordon] : db.executor_cordons()) {
    *part.add_events()->mutable_cordon_changed() = cordon;
  }
  for (const auto& [id, cordon] : db.node_cordons()) {
    *part.add_events()->mutable_cordon_changed() = cordon;
  }
}

void Save(const Forward& forward, logv1::SnapshotPart::Forward& saved) {
  saved.set_key(forward.key.Bytes());
  saved.set_target(forward.target);
  saved.set_remote_id(forward.remote_id);
  saved.set_runs(forward.runs);
  saved.set_state(forward.state);
  saved.set_cancel_requested(forward.cancel_requested);
  saved.set_priority_unknown(forward.priority_unknown);
}

Forward Load(const logv1::SnapshotPart::Forward& saved) {
  return {.key = Id::FromBytes(saved.key()),
          .remote_id = saved.remote_id(),
          .target = saved.target(),
          .runs = saved.runs(),
          .state = saved.state(),
          .cancel_requested = saved.cancel_requested(),
          .priority_unknown = saved.priority_unknown()};
}

logv1::SnapshotPart SaveJobs(const JobDb& db, std::span<const JobNumber> numbers) {
  logv1::SnapshotPart part;
  absl::flat_hash_map<QueueId, int> queues;
  absl::flat_hash_map<ShapeId, int> shapes;
  for (const JobNumber number : numbers) {
    const Job& job = db.jobs().at(number);
    const auto [queue, new_queue] = queues.try_emplace(job.queue, part.queues_size());
    if (new_queue) part.add_queues(db.queues()[job.queue].name);
    const auto [shape, new_shape] = shapes.try_emplace(job.shape, part.shapes_size());
    if (new_shape) *part.add_shapes() = db.shape(job.shape).definition;

    logv1::SnapshotPart::Job& saved = *part.add_jobs();
    saved.set_number(number);
    saved.set_id(job.id.Bytes());
    saved.set_queue(queue->second);
    saved.set_shape(shape->second);
    saved.set_priority(job.priority);
    saved.set_attempts(job.attempts);
    if (job.gang != 0) *saved.mutable_gang() = db.gang(job.gang).definition;
    saved.set_waiting_since_us(ToMicros(db.departures().WaitingSince(number).value_or(Time())));
    if (const Forward* forward = db.FindForward(number)) Save(*forward, *saved.mutable_forward());
  }
  return part;
}

void SaveRun(const JobDb& db, JobNumber number, const Run& run, logv1::SnapshotPart& part) {
  const bool ahead = run.phase == Run::Phase::kAhead;
  logv1::Event& event = *part.add_events();
  logv1::Lease& lease = ahead ? *event.mutable_leased_ahead() : *event.mutable_run_leased();
  lease.set_job(number);
  lease.set_run(run.id.Bytes());
  lease.set_node(run.node);
  lease.set_attempt(db.jobs().at(number).attempts + (ahead ? 1 : 0));
  lease.set_leased_us(ToMicros(run.leased));
  if (run.away) lease.set_away_priority(run.level);
  if (run.has_pod) {
    logv1::RunProgressed& progress = *part.add_events()->mutable_run_progressed();
    progress.set_job(number);
    progress.mutable_detail()->set_pod_uid("known");
  }
  if (run.phase == Run::Phase::kRunning) part.add_events()->mutable_run_started()->set_job(number);
  if (run.cancel_requested) {
    logv1::CancelRequested& cancel = *part.add_events()->mutable_cancel_requested();
    cancel.add_jobs(number);
    if (run.ends_as != api::CANCELLED) cancel.set_ends_as(static_cast<api::JobState>(run.ends_as));
  }
  if (!run.preempted) return;
  logv1::PreemptRequested& request = *part.add_events()->mutable_preempt_requested();
  request.add_jobs(number);
  const Preemption& preemption = db.preemptions().at(number);
  if (preemption.for_job) request.set_for_job(preemption.for_job->Bytes());
  request.set_reason(preemption.reason);
}

}  // namespace

std::vector<std::string> JobDb::Snapshot() const {
  logv1::SnapshotPart first;
  first.set_time_us(ToMicros(time_));
  first.set_last_job(last_job_);
  first.set_last_id(last_id_.Bytes());
  if (!moved_.first_id().empty()) *first.add_events()->mutable_log_moved() = moved_;
  SaveQueues(*this, first);
  SaveNodes(*this, first);
  for (const auto& [executor, epoch] : epochs_) {
    logv1::EpochStarted& event = *first.add_events()->mutable_epoch_started();
    event.set_executor(executor);
    event.set_epoch(epoch);
  }
  for (const auto& [id, token] : join_tokens_) {
    *first.add_events()->mutable_join_token_issued() = token;
  }
  for (const auto& [key, set] : remote_sets_) *first.add_events()->mutable_remote_set_saved() = set;
  for (logv1::JobsHeld& hold : holds_.Save()) {
    *first.add_events()->mutable_jobs_held() = std::move(hold);
  }
  std::vector<std::string> parts = {first.SerializeAsString()};

  std::vector<JobNumber> numbers;
  numbers.reserve(jobs_.size());
  for (const auto& [number, job] : jobs_) numbers.push_back(number);
  std::ranges::sort(numbers);
  for (std::span<const JobNumber> rest = numbers; !rest.empty();) {
    const std::size_t count = std::min(rest.size(), kJobsPerPart);
    parts.push_back(SaveJobs(*this, rest.first(count)).SerializeAsString());
    rest = rest.subspan(count);
  }

  logv1::SnapshotPart last;
  for (const JobNumber number : numbers) {
    if (const Run* run = FindRun(number)) SaveRun(*this, number, *run, last);
  }
  parts.push_back(last.SerializeAsString());
  return parts;
}

void JobDb::Restore(const logv1::SnapshotPart& part) {
  time_ = std::max(time_, FromMicros(part.time_us()));
  last_job_ = std::max(last_job_, part.last_job());
  last_id_ = std::max(last_id_, Id::FromBytes(part.last_id()));

  std::vector<QueueId> queues;
  for (const std::string& name : part.queues()) queues.push_back(InternQueue(name));
  std::vector<ShapeId> shapes;
  for (const logv1::Shape& definition : part.shapes())
    shapes.push_back(shapes_.Acquire(definition));
  for (const logv1::SnapshotPart::Job& job : part.jobs()) {
    AddJob(job.number(),
           {.id = Id::FromBytes(job.id()),
            .gang = job.gang().number(),
            .queue = queues.at(job.queue()),
            .shape = shapes.at(job.shape()),
            .priority = job.priority(),
            .attempts = job.attempts()},
           job.has_gang() ? &job.gang() : nullptr, FromMicros(job.waiting_since_us()));
    if (job.has_forward()) AddForward(job.number(), Load(job.forward()));
  }
  for (const ShapeId shape : shapes) shapes_.Release(shape);
  for (const logv1::Event& event : part.events()) Apply(event, time_);
}

}  // namespace armada
