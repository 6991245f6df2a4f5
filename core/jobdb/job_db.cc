#include "core/jobdb/job_db.h"

#include <algorithm>

#include "core/base/check.h"

namespace armada {
namespace {

constexpr std::size_t kLargeTable = 1000;

template <typename Map>
const typename Map::mapped_type* Find(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

}  // namespace

void JobDb::Apply(const logv1::Event& event, Time time) {
  time_ = std::max(time_, time);
  switch (event.kind_case()) {
    case logv1::Event::kQueueUpserted:
      return OnQueueUpserted(event.queue_upserted());
    case logv1::Event::kQueueDeleted: {
      Queue& queue = queues_[InternQueue(event.queue_deleted().name())];
      queue.exists = false;
      queue.cordoned = false;  // Nobody could lift the cordon any more.
      return;
    }
    case logv1::Event::kRetryPolicyUpserted:
      retry_policies_[event.retry_policy_upserted().name()] = event.retry_policy_upserted();
      return;
    case logv1::Event::kRetryPolicyDeleted:
      retry_policies_.erase(event.retry_policy_deleted().name());
      return;
    case logv1::Event::kCordonChanged:
      return OnCordonChanged(event.cordon_changed());
    case logv1::Event::kNodesDeclared:
      return OnNodesDeclared(event.nodes_declared());
    case logv1::Event::kEpochStarted:
      epochs_[event.epoch_started().executor()] = event.epoch_started().epoch();
      if (event.epoch_started().epoch().empty()) epochs_.erase(event.epoch_started().executor());
      return;
    case logv1::Event::kJoinTokenIssued:
      join_tokens_[event.join_token_issued().id()] = event.join_token_issued();
      return;
    case logv1::Event::kJoinTokenRevoked:
      join_tokens_.erase(event.join_token_revoked().id());
      return;
    case logv1::Event::kRunProgressed:
      if (forwards_.contains(event.run_progressed().job())) return;
      runs_.at(event.run_progressed().job()).has_pod |=
          !event.run_progressed().detail().pod_uid().empty();
      return;
    case logv1::Event::kJobsSubmitted:
      return OnJobsSubmitted(event.jobs_submitted());
    case logv1::Event::kJobsReprioritized:
      return OnJobsReprioritized(event.jobs_reprioritized());
    case logv1::Event::kCancelRequested:
      for (const JobNumber number : event.cancel_requested().jobs()) {
        if (const auto run = runs_.find(number); run != runs_.end()) {
          run->second.cancel_requested = true;
          if (event.cancel_requested().has_ends_as()) {
            run->second.ends_as = event.cancel_requested().ends_as();
          }
        } else if (const auto forward = forwards_.find(number); forward != forwards_.end()) {
          forward->second.cancel_requested = true;
        }
      }
      return;
    case logv1::Event::kLeasedAhead:
      return OnLease(event.leased_ahead(), Run::Phase::kAhead);
    case logv1::Event::kLeaseRevoked:
      return RemoveRun(event.lease_revoked().job());
    case logv1::Event::kRunLeased:
      return OnLease(event.run_leased(), Run::Phase::kLeased);
    case logv1::Event::kRunStarted:
      return OnRunStarted(event.run_started().job());
    case logv1::Event::kJobsForwarded:
      return OnJobsForwarded(event.jobs_forwarded());
    case logv1::Event::kForwardChanged:
      return OnForwardChanged(event.forward_changed());
    case logv1::Event::kRemoteSetSaved:
      return OnRemoteSetSaved(event.remote_set_saved());
    case logv1::Event::kPreemptRequested:
      return OnPreemptRequested(event.preempt_requested());
    case logv1::Event::kJobRequeued:
      return OnJobRequeued(event.job_requeued());
    case logv1::Event::kRunEnded:
      return OnRunEnded(event.run_ended().job());
    case logv1::Event::kJobsEnded:
      for (const JobNumber number : event.jobs_ended().jobs()) {
        RemoveJob(number, event.jobs_ended());
      }
      if (jobs_.empty() && jobs_.capacity() > kLargeTable) ReleaseTables();
      return;
    case logv1::Event::kJobsHeld:
      return holds_.Add(event.jobs_held());
    case logv1::Event::kHoldLifted:
      return holds_.Lift(event.hold_lifted().hold(), [&](JobNumber job) { return LetGo(job); });
    case logv1::Event::kLogMoved:
      moved_ = event.log_moved();
      return;
    case logv1::Event::kSubmitOpened:
    case logv1::Event::kJobsPruned:
    case logv1::Event::kSparkChanged:
    case logv1::Event::KIND_NOT_SET:
      return;
  }
}

const Job* JobDb::FindJob(JobNumber number) const { return Find(jobs_, number); }

const Run* JobDb::FindRun(JobNumber number) const { return Find(runs_, number); }

const Forward* JobDb::FindForward(JobNumber number) const { return Find(forwards_, number); }

std::optional<JobNumber> JobDb::FindJobOfRun(Id run) const {
  const JobNumber* number = Find(job_of_run_, run);
  return number == nullptr ? std::nullopt : std::optional(*number);
}

const Queue* JobDb::FindQueue(const std::string& name) const {
  const QueueId* id = Find(queue_ids_, name);
  return id != nullptr && queues_[*id].exists ? &queues_[*id] : nullptr;
}

std::optional<QueueId> JobDb::FindQueueId(const std::string& name) const {
  const QueueId* id = Find(queue_ids_, name);
  // A deleted queue is of interest for as long as it has jobs.
  const auto holds = [&](const Pool& pool) {
    return pool.home[*id].allocated[kPodsId] + pool.away[*id].allocated[kPodsId] > 0;
  };
  if (id == nullptr) return std::nullopt;
  const Queue& queue = queues_[*id];
  return queue.exists || !queue.queued.empty() || std::ranges::any_of(pools_, holds)
             ? std::optional(*id)
             : std::nullopt;
}

const Gang* JobDb::FindFormingGang(const std::string& queue, const std::string& id) const {
  const QueueId* queue_id = Find(queue_ids_, queue);
  const JobNumber* number = queue_id == nullptr ? nullptr : Find(newest_gang_, {*queue_id, id});
  if (number == nullptr) return nullptr;
  const Gang& newest = gangs_.at(*number);
  return newest.started || newest.WaitsComplete() ? nullptr : &newest;
}

std::string_view JobDb::EpochOf(const std::string& executor) const {
  const std::string* epoch = Find(epochs_, executor);
  return epoch == nullptr ? std::string_view() : *epoch;
}

bool JobDb::IsQueued(JobNumber number) const {
  const Run* run = FindRun(number);
  return run == nullptr ? jobs_.contains(number) : run->phase == Run::Phase::kAhead;
}

void JobDb::OnQueueUpserted(const logv1::QueueUpserted& event) {
  Queue& queue = queues_[InternQueue(event.name())];
  queue.priority_factor = event.priority_factor();
  queue.cordoned = event.cordoned();
  queue.exists = true;
  queue.settings = event;
  queue.settings.clear_definition();
}

void JobDb::OnNodesDeclared(const logv1::NodesDeclared& event) {
  // Clusters that scale leave many nodes behind, and only their runs' history needs them.
  const auto remove = [](Node& node) {
    node.present = false;
    google::protobuf::RepeatedPtrField<logv1::Label>().Swap(node.definition.mutable_labels());
    google::protobuf::RepeatedPtrField<logv1::Taint>().Swap(node.definition.mutable_taints());
  };
  for (const NodeId id : event.removed()) remove(nodes_.at(id));
  for (Node& node : nodes_) {
    if (!event.partial() && node.executor == event.executor()) remove(node);
  }
  bool changed_pool = false;
  for (const logv1::Node& definition : event.nodes()) {
    if (definition.id() >= nodes_.size()) nodes_.resize(definition.id() + 1);
    Node& node = nodes_[definition.id()];
    changed_pool |= !node.executor.empty() && node.definition.pool() != definition.pool();
    node.definition = definition;
    node.executor = event.executor();
    node.present = true;
    node.capacity = shapes_.Intern(definition.capacity());
    node.pool = InternPool(definition.pool());
  }
  load_versions_.resize(nodes_.size());
  if (changed_pool) FollowNodesToTheirPools();
  UpdateCordons();
}

void JobDb::OnCordonChanged(const logv1::CordonChanged& event) {
  const auto record = [&](auto& cordons, const auto& subject) {
    if (event.cordoned()) {
      cordons[subject] = event;
    } else {
      cordons.erase(subject);
    }
  };
  if (event.has_node()) {
    record(node_cordons_, event.node());
  } else {
    record(executor_cordons_, event.executor());
  }
  UpdateCordons();
}

void JobDb::UpdateCordons() {
  for (NodeId id = 0; id < nodes_.size(); ++id) {
    Node& node = nodes_[id];
    node.cordoned = node.definition.cordoned() || node_cordons_.contains(id) ||
                    executor_cordons_.contains(node.executor);
  }
  ++nodes_version_;
}

void JobDb::OnJobsSubmitted(const logv1::JobsSubmitted& event) {
  CHECK(event.first_job() > last_job_, "job {} is submitted twice", event.first_job());
  const QueueId queue = InternQueue(event.queue());
  std::vector<ShapeId> shapes;
  shapes.reserve(event.shapes_size());
  for (const logv1::Shape& definition : event.shapes())
    shapes.push_back(shapes_.Acquire(definition));

  const Id first_id = Id::FromBytes(event.first_id());
  for (int i = 0; i < event.jobs_size(); ++i) {
    const logv1::JobsSubmitted::Job& job = event.jobs(i);
    last_job_ = event.first_job() + i;
    last_id_ = first_id + i;
    AddJob(last_job_,
           {.id = last_id_,
            .gang = job.gang().number(),
            .queue = queue,
            .shape = shapes.at(event.specs(static_cast<int>(job.spec())).shape()),
            .priority = job.priority()},
           job.has_gang() ? &job.gang() : nullptr, time_);
  }
  for (const ShapeId shape : shapes) shapes_.Release(shape);
}

void JobDb::OnLease(const logv1::Lease& lease, Run::Phase phase) {
  Job& job = jobs_.at(lease.job());
  const auto [entry, added] = runs_.try_emplace(lease.job());
  Run& run = entry->second;
  CHECK(added || run.phase == Run::Phase::kAhead, "job {} is leased twice", lease.job());
  run = {
      .id = Id::FromBytes(lease.run()),
      .leased = lease.leased_us() != 0 ? FromMicros(lease.leased_us()) : time_,
      .node = lease.node(),
      .pool = nodes_.at(lease.node()).pool,
      .level = lease.has_away_priority() ? lease.away_priority() : shape(job.shape).class_priority,
      .phase = phase,
      .away = lease.has_away_priority()};
  job_of_run_[run.id] = lease.job();
  if (phase == Run::Phase::kAhead) return;

  job.attempts = lease.attempt();
  Dequeue(lease.job(), job);
  if (job.gang != 0) {
    Gang& gang = gangs_.at(job.gang);
    gang.started = true;
    UpdateTurn(gang, job.queue);
  }
  pools_[run.pool].allocated += shape(job.shape).requests;
  Hold(lease.job(), job, run);
}

void JobDb::OnPreemptRequested(const logv1::PreemptRequested& event) {
  for (const JobNumber number : event.jobs()) {
    const Job& job = jobs_.at(number);
    Run& run = runs_.at(number);
    CHECK(run.phase != Run::Phase::kAhead, "job {} holds no room", number);
    preemptions_[number] = {
        event.for_job().empty() ? std::nullopt : std::optional(Id::FromBytes(event.for_job())),
        event.reason()};
    if (run.preempted) continue;
    Release(number, job, run);
    run.preempted = true;
    nodes_[run.node].stopping += shape(job.shape).requests;
  }
}

void JobDb::OnRunStarted(JobNumber number) {
  if (const auto forward = forwards_.find(number); forward != forwards_.end()) {
    forward->second.state = api::RUNNING;
  } else {
    runs_.at(number).phase = Run::Phase::kRunning;
  }
}

void JobDb::OnRunEnded(JobNumber number) {
  if (const auto forward = forwards_.find(number); forward != forwards_.end()) {
    forward->second.state = api::QUEUED;
    return;
  }
  CHECK(!IsQueued(number), "job {} ends a run that it does not have", number);
  const Job& job = jobs_.at(number);
  const Run& run = runs_.at(number);
  pools_[run.pool].allocated -= shape(job.shape).requests;
  if (run.preempted) {
    nodes_[run.node].stopping -= shape(job.shape).requests;
    preemptions_.erase(number);
  } else {
    Release(number, job, run);
  }
  RemoveRun(number);
  between_runs_.insert(number);
}

void JobDb::OnJobRequeued(const logv1::JobRequeued& event) {
  CHECK(between_runs_.erase(event.job()) + forwards_.erase(event.job()) == 1,
        "job {} is requeued in mid-run", event.job());
  Job& job = jobs_.at(event.job());
  shapes_.Release(std::exchange(job.shape, shapes_.Acquire(event.shape())));
  Enqueue(event.job(), job, time_);
}

void JobDb::OnJobsReprioritized(const logv1::JobsReprioritized& event) {
  std::map<JobNumber, QueueId> gangs;
  for (const JobNumber number : event.jobs()) {
    Job& job = jobs_.at(number);
    if (const auto forward = forwards_.find(number); forward != forwards_.end()) {
      forward->second.priority_unknown |= job.priority != event.priority();
      job.priority = event.priority();
      continue;
    }
    const Run* run = IsQueued(number) ? nullptr : FindRun(number);
    const bool in_line = run == nullptr && !IsHeld(number);
    const Time since = departures_.WaitingSince(number).value_or(time_);
    if (in_line) Dequeue(number, job);
    if (run != nullptr && !run->preempted) Release(number, job, *run);
    job.priority = event.priority();
    if (in_line) Enqueue(number, job, since);
    if (run != nullptr && !run->preempted) Hold(number, job, *run);
    if (job.gang != 0) gangs.emplace(job.gang, job.queue);
  }
  for (const auto& [gang, queue] : gangs) {
    UpdateTurn(gangs_.at(gang), queue);
    UpdateStanding(gangs_.at(gang), queue);
  }
}

void JobDb::AddJob(JobNumber number, const Job& job, const logv1::Gang* gang, Time waiting_since) {
  jobs_.emplace(number, job);
  shapes_.Retain(job.shape);
  const bool held = holds_.OnJobAdded(number);
  if (!held) Enqueue(number, job, waiting_since);
  if (gang == nullptr) return;
  Gang& joined = gangs_[job.gang];
  if (held) ++joined.held;
  if (joined.members.empty()) {
    joined.definition = *gang;
    JobNumber& newest = newest_gang_[{job.queue, gang->id()}];
    newest = std::max(newest, job.gang);
  }
  joined.members.push_back(number);
  joined.preemptible = joined.preemptible && shape(job.shape).preemptible;
  UpdateTurn(joined, job.queue);
}

void JobDb::RemoveJob(JobNumber number, const logv1::JobsEnded& event) {
  CHECK(!runs_.contains(number), "job {} ends before its run", number);
  const Job job = jobs_.at(number);
  const bool held = IsHeld(number);
  if (between_runs_.erase(number) + forwards_.erase(number) == 0 && !held) Dequeue(number, job);
  jobs_.erase(number);

  if (job.gang != 0) {
    Gang& gang = gangs_.at(job.gang);
    std::erase(gang.members, number);
    if (held) --gang.held;
    UpdateTurn(gang, job.queue);
    UpdateStanding(gang, job.queue);
    if (gang.members.empty()) {
      const auto newest = newest_gang_.find({job.queue, gang.definition.id()});
      if (newest != newest_gang_.end() && newest->second == job.gang) newest_gang_.erase(newest);
      gangs_.erase(job.gang);
    }
  }
  shapes_.Release(job.shape);
  holds_.OnJobEnded({number, job.id, event.state(), event.skip()},
                    [&](JobNumber next) { return LetGo(next); });
}

bool JobDb::LetGo(JobNumber number) {
  const Job* job = FindJob(number);
  if (job == nullptr) return false;
  Enqueue(number, *job, time_);
  if (job->gang == 0) return true;
  Gang& gang = gangs_.at(job->gang);
  --gang.held;
  UpdateTurn(gang, job->queue);
  return true;
}

// Tables keep the size of their fullest moment.
void JobDb::ReleaseTables() {
  jobs_.clear();
  forwards_.clear();
  shapes_.Shrink();
  for (Queue& queue : queues_) {
    queue.waiting = {};
    queue.queued.clear();
  }
}

void JobDb::RemoveRun(JobNumber number) {
  job_of_run_.erase(runs_.at(number).id);
  runs_.erase(number);
}

void JobDb::Enqueue(JobNumber number, const Job& job, Time since) {
  const Shape& wanted = shape(job.shape);
  if (wanted.definition.has_route()) {
    departures_.Note(number, since);
    if (job.gang == 0) departures_.LineJob(number, job.queue, wanted.definition.route());
    if (!wanted.RunsHere()) return;
  }
  Queue& queue = queues_[job.queue];
  queue.queued[wanted.selection] += wanted.requests;
  if (job.gang == 0) queue.waiting.Insert(job.shape, {wanted.class_priority, job.priority, number});
}

void JobDb::Dequeue(JobNumber number, const Job& job) {
  const Shape& wanted = shape(job.shape);
  if (wanted.definition.has_route()) {
    departures_.Forget(number);
    if (!wanted.RunsHere()) return;
  }
  Queue& queue = queues_[job.queue];
  const auto queued = queue.queued.find(wanted.selection);
  queued->second -= wanted.requests;
  if (queued->second[kPodsId] == 0) queue.queued.erase(queued);
  if (job.gang == 0) queue.waiting.Erase(job.shape, {wanted.class_priority, job.priority, number});
}

void JobDb::UpdateTurn(Gang& gang, QueueId queue) {
  WaitingJobs& waiting = queues_[queue].waiting;
  if (gang.turn) {
    waiting.Erase(gang.shape, *gang.turn);
    shapes_.Release(gang.shape);
    gang.turn.reset();
  }
  UpdateDeparture(gang);
  if (!gang.WaitsComplete() || gang.held > 0 || IsAway(gang.members.front())) return;
  std::vector<ShapeId> shapes;
  for (const JobNumber member : gang.members) {
    const Job& job = jobs_.at(member);
    const Turn turn{shape(job.shape).class_priority, job.priority, member};
    if (!gang.turn || turn < *gang.turn) gang.turn = turn;
    shapes.push_back(job.shape);
  }
  gang.shape = shapes_.AcquireGang(std::move(shapes), gang.definition.uniformity_label());
  waiting.Insert(gang.shape, *gang.turn);
}

QueueId JobDb::InternQueue(const std::string& name) {
  const auto [entry, added] = queue_ids_.try_emplace(name, queues_.size());
  if (!added) return entry->second;
  queues_.emplace_back().name = name;
  for (Pool& pool : pools_) {
    pool.home.emplace_back();
    pool.away.emplace_back();
  }
  return entry->second;
}

PoolId JobDb::InternPool(const std::string& name) {
  const auto id =
      static_cast<PoolId>(std::ranges::find(pools_, name, &Pool::name) - pools_.begin());
  if (id == pools_.size()) {
    pools_.push_back({.name = name,
                      .home = std::vector<QueueAccount>(queues_.size()),
                      .away = std::vector<QueueAccount>(queues_.size())});
  }
  return id;
}

}  // namespace armada
