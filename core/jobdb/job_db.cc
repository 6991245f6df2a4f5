#include "core/jobdb/job_db.h"

#include <algorithm>
#include <limits>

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
    case logv1::Event::kNodesDeclared:
      return OnNodesDeclared(event.nodes_declared());
    case logv1::Event::kEpochStarted:
      epochs_[event.epoch_started().executor()] = event.epoch_started().epoch();
      return;
    case logv1::Event::kJobsSubmitted:
      return OnJobsSubmitted(event.jobs_submitted());
    case logv1::Event::kJobsReprioritized:
      return OnJobsReprioritized(event.jobs_reprioritized());
    case logv1::Event::kCancelRequested:
      for (const JobNumber number : event.cancel_requested().jobs()) {
        if (const auto run = runs_.find(number); run != runs_.end()) {
          run->second.cancel_requested = true;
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
      runs_.at(event.run_started().job()).phase = Run::Phase::kRunning;
      return;
    case logv1::Event::kRunEnded:
      return OnRunEnded(event.run_ended().job());
    case logv1::Event::kJobsEnded:
      for (const JobNumber number : event.jobs_ended().jobs()) RemoveJob(number);
      if (jobs_.empty() && jobs_.capacity() > kLargeTable) ReleaseTables();
      return;
    case logv1::Event::kSubmitOpened:
    case logv1::Event::KIND_NOT_SET:
      return;
  }
}

const Job* JobDb::FindJob(JobNumber number) const { return Find(jobs_, number); }

const Run* JobDb::FindRun(JobNumber number) const { return Find(runs_, number); }

std::optional<JobNumber> JobDb::FindJobOfRun(Id run) const {
  const JobNumber* number = Find(job_of_run_, run);
  return number == nullptr ? std::nullopt : std::optional(*number);
}

const Queue* JobDb::FindQueue(const std::string& name) const {
  const QueueId* id = Find(queue_ids_, name);
  return id != nullptr && queues_[*id].exists ? &queues_[*id] : nullptr;
}

const Gang* JobDb::FindFormingGang(const std::string& queue, const std::string& id) const {
  const QueueId* queue_id = Find(queue_ids_, queue);
  const JobNumber* number = queue_id == nullptr ? nullptr : Find(newest_gang_, {*queue_id, id});
  if (number == nullptr) return nullptr;
  const Gang& newest = gangs_.at(*number);
  return newest.started || newest.turn ? nullptr : &newest;
}

std::string_view JobDb::EpochOf(const std::string& executor) const {
  const std::string* epoch = Find(epochs_, executor);
  return epoch == nullptr ? std::string_view() : *epoch;
}

bool JobDb::IsQueued(JobNumber number) const {
  const Run* run = FindRun(number);
  return run == nullptr ? jobs_.contains(number) : run->phase == Run::Phase::kAhead;
}

std::int64_t JobDb::SmallestQueuedCpu() const {
  return queued_by_cpu_.empty() ? std::numeric_limits<std::int64_t>::max()
                                : queued_by_cpu_.begin()->first;
}

void JobDb::OnQueueUpserted(const logv1::QueueUpserted& event) {
  Queue& queue = queues_[InternQueue(event.name())];
  queue.priority_factor = event.priority_factor();
  queue.cordoned = event.cordoned();
  queue.exists = true;
}

void JobDb::OnNodesDeclared(const logv1::NodesDeclared& event) {
  for (Node& node : nodes_) {
    if (node.executor == event.executor()) node.present = false;
  }
  for (const logv1::Node& definition : event.nodes()) {
    if (definition.id() >= nodes_.size()) nodes_.resize(definition.id() + 1);
    Node& node = nodes_[definition.id()];
    node.definition = definition;
    node.executor = event.executor();
    node.present = true;
    node.capacity = InternResources(definition.capacity());
  }
}

void JobDb::OnJobsSubmitted(const logv1::JobsSubmitted& event) {
  CHECK(event.first_job() > last_job_, "job {} is submitted twice", event.first_job());
  const QueueId queue = InternQueue(event.queue());
  std::vector<ShapeId> shapes;
  for (const logv1::Shape& definition : event.shapes()) shapes.push_back(InternShape(definition));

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
           job.has_gang() ? &job.gang() : nullptr);
  }
}

void JobDb::OnLease(const logv1::Lease& lease, Run::Phase phase) {
  CHECK(IsQueued(lease.job()), "job {} is leased twice", lease.job());
  const Id id = Id::FromBytes(lease.run());
  runs_[lease.job()] = {.id = id, .node = lease.node(), .phase = phase};
  job_of_run_[id] = lease.job();
  if (phase == Run::Phase::kAhead) return;

  Job& job = jobs_.at(lease.job());
  job.attempts = lease.attempt();
  Dequeue(lease.job(), job);
  if (job.gang != 0) {
    Gang& gang = gangs_.at(job.gang);
    gang.started = true;
    UpdateTurn(gang, job.queue);
  }
  nodes_.at(lease.node()).allocated += shapes_[job.shape].requests;
  queues_[job.queue].allocated += shapes_[job.shape].requests;
}

void JobDb::OnRunEnded(JobNumber number) {
  CHECK(!IsQueued(number), "job {} ends a run that it does not have", number);
  const Job& job = jobs_.at(number);
  nodes_[runs_.at(number).node].allocated -= shapes_[job.shape].requests;
  queues_[job.queue].allocated -= shapes_[job.shape].requests;
  RemoveRun(number);
  Enqueue(number, job);  // Whether the job ends too is an event of its own.
}

void JobDb::OnJobsReprioritized(const logv1::JobsReprioritized& event) {
  std::map<JobNumber, QueueId> gangs;
  for (const JobNumber number : event.jobs()) {
    Job& job = jobs_.at(number);
    const bool queued = IsQueued(number);
    if (queued) Dequeue(number, job);
    job.priority = event.priority();
    if (queued) Enqueue(number, job);
    if (job.gang != 0) gangs.emplace(job.gang, job.queue);
  }
  for (const auto& [gang, queue] : gangs) UpdateTurn(gangs_.at(gang), queue);
}

void JobDb::AddJob(JobNumber number, const Job& job, const logv1::Gang* gang) {
  jobs_.emplace(number, job);
  ++shapes_[job.shape].jobs;
  Enqueue(number, job);
  if (gang == nullptr) return;
  Gang& joined = gangs_[job.gang];
  if (joined.members.empty()) {
    joined.definition = *gang;
    JobNumber& newest = newest_gang_[{job.queue, gang->id()}];
    newest = std::max(newest, job.gang);
  }
  joined.members.push_back(number);
  UpdateTurn(joined, job.queue);
}

void JobDb::RemoveJob(JobNumber number) {
  CHECK(!runs_.contains(number), "job {} ends before its run", number);
  const Job job = jobs_.at(number);
  Dequeue(number, job);
  jobs_.erase(number);

  if (Shape& shape = shapes_[job.shape]; --shape.jobs == 0) {
    shape_ids_.erase(shape.definition.SerializeAsString());
    shape = {};
    free_shapes_.push_back(job.shape);
  }
  if (job.gang == 0) return;
  Gang& gang = gangs_.at(job.gang);
  std::erase(gang.members, number);
  UpdateTurn(gang, job.queue);
  if (!gang.members.empty()) return;
  const auto newest = newest_gang_.find({job.queue, gang.definition.id()});
  if (newest != newest_gang_.end() && newest->second == job.gang) newest_gang_.erase(newest);
  gangs_.erase(job.gang);
}

// Tables keep the size of their fullest moment.
void JobDb::ReleaseTables() {
  jobs_.clear();
  shape_ids_.clear();
  shapes_.clear();
  free_shapes_ = std::vector<ShapeId>();
  for (Queue& queue : queues_) queue.waiting = {};
}

void JobDb::RemoveRun(JobNumber number) {
  job_of_run_.erase(runs_.at(number).id);
  runs_.erase(number);
}

void JobDb::Enqueue(JobNumber number, const Job& job) {
  ++queued_by_cpu_[shapes_[job.shape].requests[kCpuId]];
  if (job.gang == 0) queues_[job.queue].waiting.Insert(job.shape, {job.priority, number});
}

void JobDb::Dequeue(JobNumber number, const Job& job) {
  const auto count = queued_by_cpu_.find(shapes_[job.shape].requests[kCpuId]);
  if (--count->second == 0) queued_by_cpu_.erase(count);
  if (job.gang == 0) queues_[job.queue].waiting.Erase(job.shape, {job.priority, number});
}

void JobDb::UpdateTurn(Gang& gang, QueueId queue) {
  WaitingJobs& waiting = queues_[queue].waiting;
  if (gang.turn) waiting.Erase(WaitingJobs::kGangLine, *gang.turn);
  gang.turn.reset();
  if (gang.started || gang.members.size() < gang.definition.cardinality()) return;
  for (const JobNumber member : gang.members) {
    const Turn turn{jobs_.at(member).priority, member};
    if (!gang.turn || turn < *gang.turn) gang.turn = turn;
  }
  waiting.Insert(WaitingJobs::kGangLine, *gang.turn);
}

QueueId JobDb::InternQueue(const std::string& name) {
  const auto [entry, added] = queue_ids_.try_emplace(name, queues_.size());
  if (added) queues_.emplace_back().name = name;
  return entry->second;
}

ShapeId JobDb::InternShape(const logv1::Shape& definition) {
  const auto [entry, added] = shape_ids_.try_emplace(definition.SerializeAsString());
  if (!added) return entry->second;
  if (free_shapes_.empty()) {
    free_shapes_.push_back(shapes_.size());
    shapes_.emplace_back();
  }
  entry->second = free_shapes_.back();
  free_shapes_.pop_back();
  shapes_[entry->second] = {definition, InternResources(definition.requests())};
  return entry->second;
}

Resources JobDb::InternResources(const google::protobuf::RepeatedPtrField<logv1::Amount>& amounts) {
  Resources resources;
  for (const logv1::Amount& amount : amounts) {
    const auto name = std::ranges::find(resource_names_, amount.resource());
    const auto id = static_cast<ResourceId>(name - resource_names_.begin());
    if (name == resource_names_.end()) resource_names_.push_back(amount.resource());
    resources.Set(id, amount.amount());
  }
  return resources;
}

}  // namespace armada
