#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include "core/api/proto/armadad/log.pb.h"
#include "core/base/ids.h"
#include "core/base/time.h"
#include "core/jobdb/resources.h"
#include "core/jobdb/waiting_jobs.h"

namespace armada {

namespace logv1 = ::armadad::log::v1;

using QueueId = std::uint32_t;
using NodeId = std::uint32_t;

// What scheduling needs of a job. Its number finds the full spec on disk.
struct Job {
  Id id;
  JobNumber gang = 0;
  QueueId queue = 0;
  ShapeId shape = 0;
  std::uint32_t priority = 0;
  std::uint32_t attempts = 0;
};
static_assert(sizeof(Job) <= 40, "a million queued jobs fit in 40 MB");

struct Run {
  enum class Phase : std::uint8_t {
    kAhead,  // May start when a run of its shape ends. Its job still waits and holds nothing.
    kLeased,
    kRunning,
  };

  Id id;
  NodeId node = 0;
  Phase phase = Phase::kLeased;
  bool cancel_requested = false;
};

struct Shape {
  logv1::Shape definition;
  Resources requests;
  std::uint64_t jobs = 0;
};

struct Gang {
  logv1::Gang definition;
  std::vector<JobNumber> members;  // Those that have not ended.
  bool started = false;
  std::optional<Turn> turn;  // Set while it is complete and waits.
};

struct Queue {
  std::string name;
  double priority_factor = 1;
  bool cordoned = false;
  bool exists = false;  // The jobs of a deleted queue still run.
  Resources allocated;
  WaitingJobs waiting;
};

struct Node {
  logv1::Node definition;
  std::string executor;
  bool present = false;  // Its executor still declares it.
  Resources capacity;
  Resources allocated;
};

// The jobs that have not ended, with their queues and nodes: a function of the event log.
// No I/O and not thread-safe. Pointers and references last until the next change.
class JobDb {
 public:
  // The event must follow from this state, as those of a sound log do.
  void Apply(const logv1::Event& event, Time time);

  // Serialised logv1::SnapshotPart messages, which Restore takes in order into an empty JobDb.
  std::vector<std::string> Snapshot() const;
  void Restore(const logv1::SnapshotPart& part);

  const absl::flat_hash_map<JobNumber, Job>& jobs() const { return jobs_; }
  const absl::flat_hash_map<JobNumber, Run>& runs() const { return runs_; }
  const std::deque<Queue>& queues() const { return queues_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<std::string>& resource_names() const { return resource_names_; }
  const Shape& shape(ShapeId id) const { return shapes_[id]; }
  const Gang& gang(JobNumber number) const { return gangs_.at(number); }

  const Job* FindJob(JobNumber number) const;
  const Run* FindRun(JobNumber number) const;
  std::optional<JobNumber> FindJobOfRun(Id run) const;
  const Queue* FindQueue(const std::string& name) const;
  // The gang of this id that still lacks members.
  const Gang* FindFormingGang(const std::string& queue, const std::string& id) const;
  std::string_view EpochOf(const std::string& executor) const;

  // Whether the job holds no resources yet.
  bool IsQueued(JobNumber number) const;

  // The least cpu that any queued job requests. With less free, nothing can be placed.
  std::int64_t SmallestQueuedCpu() const;

  JobNumber last_job() const { return last_job_; }
  Id last_id() const { return last_id_; }
  Time time() const { return time_; }

 private:
  void OnQueueUpserted(const logv1::QueueUpserted& event);
  void OnNodesDeclared(const logv1::NodesDeclared& event);
  void OnJobsSubmitted(const logv1::JobsSubmitted& event);
  void OnLease(const logv1::Lease& lease, Run::Phase phase);
  void OnRunEnded(JobNumber number);
  void OnJobsReprioritized(const logv1::JobsReprioritized& event);

  void AddJob(JobNumber number, const Job& job, const logv1::Gang* gang);
  void RemoveJob(JobNumber number);
  void ReleaseTables();
  void RemoveRun(JobNumber number);
  void Enqueue(JobNumber number, const Job& job);
  void Dequeue(JobNumber number, const Job& job);
  void UpdateTurn(Gang& gang, QueueId queue);

  QueueId InternQueue(const std::string& name);
  // The caller must give the shape a job.
  ShapeId InternShape(const logv1::Shape& definition);
  Resources InternResources(const google::protobuf::RepeatedPtrField<logv1::Amount>& amounts);

  absl::flat_hash_map<JobNumber, Job> jobs_;
  absl::flat_hash_map<JobNumber, Run> runs_;
  absl::flat_hash_map<Id, JobNumber> job_of_run_;
  absl::flat_hash_map<JobNumber, Gang> gangs_;
  absl::flat_hash_map<std::pair<QueueId, std::string>, JobNumber> newest_gang_;
  absl::btree_map<std::int64_t, std::uint64_t> queued_by_cpu_;

  std::deque<Queue> queues_;
  absl::flat_hash_map<std::string, QueueId> queue_ids_;
  std::deque<Shape> shapes_;
  absl::flat_hash_map<std::string, ShapeId> shape_ids_;
  std::vector<ShapeId> free_shapes_;
  std::vector<Node> nodes_;
  std::map<std::string, std::string> epochs_;
  std::vector<std::string> resource_names_ = {"cpu"};

  JobNumber last_job_ = 0;
  Id last_id_;
  Time time_;
};

}  // namespace armada
