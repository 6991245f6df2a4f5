#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>

#include "core/jobdb/departures.h"
#include "core/jobdb/holds.h"
#include "core/jobdb/records.h"
#include "core/jobdb/shape_table.h"

namespace armada {

// Keeps each eight consecutive jobs side by side. They are mostly used together, and in a table of
// a million a scattered one is a wait for memory. Abseil takes a slot from the bits above the low
// seven.
struct NeighbourlyHash {
  std::size_t operator()(JobNumber job) const {
    const std::size_t group = absl::HashOf(job / 8);
    return (group << 10U) | ((job % 8) << 7U) | (((group >> 57U) + job) % 128);
  }
};

template <typename Value>
using ByJob = absl::flat_hash_map<JobNumber, Value, NeighbourlyHash>;

// The jobs that have not ended, with their queues and nodes: a function of the event log.
// No I/O and not thread-safe. Pointers and references last until the next change.
class JobDb {
 public:
  // The event must follow from this state, as those of a sound log do.
  void Apply(const logv1::Event& event, Time time);

  // Serialised logv1::SnapshotPart messages, which Restore takes in order into an empty JobDb.
  std::vector<std::string> Snapshot() const;
  void Restore(const logv1::SnapshotPart& part);

  const ByJob<Job>& jobs() const { return jobs_; }
  const ByJob<Run>& runs() const { return runs_; }
  // Of the runs that are stopping for that reason.
  const absl::flat_hash_map<JobNumber, Preemption>& preemptions() const { return preemptions_; }
  const std::deque<Queue>& queues() const { return queues_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Pool>& pools() const { return pools_; }
  const ShapeTable& shapes() const { return shapes_; }
  const std::vector<std::string>& resource_names() const { return shapes_.resource_names(); }
  const Shape& shape(ShapeId id) const { return shapes_.shape(id); }
  const Gang& gang(JobNumber number) const { return gangs_.at(number); }
  const Holds& holds() const { return holds_; }
  const ByJob<Forward>& forwards() const { return forwards_; }
  const Departures& departures() const { return departures_; }
  const std::map<RemoteSetKey, logv1::RemoteSetSaved>& remote_sets() const { return remote_sets_; }
  // Those given through the API, by name.
  const std::map<std::string, logv1::RetryPolicyUpserted>& retry_policies() const {
    return retry_policies_;
  }
  // The requests that are in force.
  const std::map<std::string, logv1::CordonChanged>& executor_cordons() const {
    return executor_cordons_;
  }
  const std::map<NodeId, logv1::CordonChanged>& node_cordons() const { return node_cordons_; }
  // By name, each executor that has ever connected and was not deleted.
  const std::map<std::string, std::string>& epochs() const { return epochs_; }
  // By id.
  const std::map<std::string, logv1::JoinTokenIssued>& join_tokens() const { return join_tokens_; }
  // Empty unless the log was ever copied.
  const logv1::LogMoved& moved() const { return moved_; }
  // Changes whenever nodes are declared, cordoned or uncordoned.
  std::uint64_t nodes_version() const { return nodes_version_; }
  // By NodeId: changes whenever what is allocated there does.
  const std::vector<std::uint64_t>& load_versions() const { return load_versions_; }

  const Job* FindJob(JobNumber number) const;
  const Run* FindRun(JobNumber number) const;
  const Forward* FindForward(JobNumber number) const;
  // Of a job that is forwarded.
  const logv1::Route::Target& TargetOf(JobNumber number) const;
  std::optional<JobNumber> FindJobOfRun(Id run) const;
  const Queue* FindQueue(const std::string& name) const;
  std::optional<QueueId> FindQueueId(const std::string& name) const;
  // The gang of this id that still lacks members.
  const Gang* FindFormingGang(const std::string& queue, const std::string& id) const;
  std::string_view EpochOf(const std::string& executor) const;

  // Whether the job holds no resources here.
  bool IsQueued(JobNumber number) const;
  // Of a job that has not ended: whether it is queued, but in no line and no queue's demand.
  bool IsHeld(JobNumber number) const { return holds_.BlockOf(number) != nullptr; }
  // Likewise, because it is forwarded or can run only if it is.
  bool IsAway(JobNumber number) const;

  JobNumber last_job() const { return last_job_; }
  Id last_id() const { return last_id_; }
  Time time() const { return time_; }

 private:
  void OnQueueUpserted(const logv1::QueueUpserted& event);
  void OnNodesDeclared(const logv1::NodesDeclared& event);
  void OnCordonChanged(const logv1::CordonChanged& event);
  void UpdateCordons();
  void OnJobsSubmitted(const logv1::JobsSubmitted& event);
  void OnLease(const logv1::Lease& lease, Run::Phase phase);
  void OnPreemptRequested(const logv1::PreemptRequested& event);
  void OnRunStarted(JobNumber number);
  void OnRunEnded(JobNumber number);
  void OnJobRequeued(const logv1::JobRequeued& event);
  void OnJobsReprioritized(const logv1::JobsReprioritized& event);

  void AddJob(JobNumber number, const Job& job, const logv1::Gang* gang, Time waiting_since);
  void RemoveJob(JobNumber number, const logv1::JobsEnded& event);
  bool LetGo(JobNumber number);
  void ReleaseTables();
  void RemoveRun(JobNumber number);
  void Enqueue(JobNumber number, const Job& job, Time since);
  void Dequeue(JobNumber number, const Job& job);
  void UpdateTurn(Gang& gang, QueueId queue);

  // In forwarding.cc: jobs that go to other control planes.
  void OnJobsForwarded(const logv1::JobsForwarded& event);
  void OnForwardChanged(const logv1::ForwardChanged& event);
  void OnRemoteSetSaved(const logv1::RemoteSetSaved& event);
  void AddForward(JobNumber number, Forward forward);
  void UpdateDeparture(const Gang& gang);

  // In holdings.cc: what runs hold of nodes, pools and accounts.
  void Hold(JobNumber number, const Job& job, const Run& run);
  void Release(JobNumber number, const Job& job, const Run& run);
  void FollowNodesToTheirPools();
  void UpdateStanding(Gang& gang, QueueId queue);
  QueueAccount& AccountOf(QueueId queue, const Run& run);

  QueueId InternQueue(const std::string& name);
  PoolId InternPool(const std::string& name);

  ByJob<Job> jobs_;
  ByJob<Run> runs_;
  absl::flat_hash_map<Id, JobNumber> job_of_run_;
  absl::flat_hash_map<JobNumber, Preemption> preemptions_;
  // Their run has ended, and the next event says whether they end or wait again.
  absl::flat_hash_set<JobNumber> between_runs_;
  Holds holds_;
  ByJob<Forward> forwards_;
  Departures departures_;
  std::map<RemoteSetKey, logv1::RemoteSetSaved> remote_sets_;
  absl::flat_hash_map<JobNumber, Gang> gangs_;
  absl::flat_hash_map<std::pair<QueueId, std::string>, JobNumber> newest_gang_;

  std::deque<Queue> queues_;
  absl::flat_hash_map<std::string, QueueId> queue_ids_;
  ShapeTable shapes_;
  std::vector<Node> nodes_;
  std::vector<std::uint64_t> load_versions_;
  std::vector<Pool> pools_;
  std::uint64_t nodes_version_ = 0;
  std::map<std::string, std::string> epochs_;
  std::map<std::string, logv1::CordonChanged> executor_cordons_;
  std::map<NodeId, logv1::CordonChanged> node_cordons_;
  std::map<std::string, logv1::RetryPolicyUpserted> retry_policies_;
  std::map<std::string, logv1::JoinTokenIssued> join_tokens_;
  logv1::LogMoved moved_;

  JobNumber last_job_ = 0;
  Id last_id_;
  Time time_;
};

}  // namespace armada
