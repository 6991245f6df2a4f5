#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/engine/journal.h"
#include "core/engine/node_health.h"
#include "core/engine/start_gate.h"
#include "core/scheduler/scheduler.h"

namespace armada {

// A run's resources, lent while it waits for other jobs, which might else never find room.
struct Loan {
  Id run;
  std::deque<JobNumber> awaited;  // In order.
  bool open_ended = false;        // It may go on waiting when these have ended.
};

// Turns plans into leases and orders, and executors' reports into events.
//
// While short jobs stream through a node and nothing contends for it, the next few are leased
// ahead, so that no disk sync lies between one's exit and the next one's start. Each takes over the
// resources of a run of its own shape, so the node is never overfilled. Leases are given ahead only
// at the pace that runs are ending, because a power cut loses those that are outstanding.
class Runs {
 public:
  Runs(Journal& journal, Scheduler& scheduler, IdSource& ids);

  // `clock` is the real time, which paces leases ahead; the journal's time only goes forward.
  void SetClock(Time clock) { clock_ = clock; }

  void Connect(const ExecutorState& state);
  void Disconnect(SessionId session);
  bool IsConnected(const std::string& executor) const { return sessions_.contains(executor); }
  // Ends the runs of an executor that is away as lost. If it returns, it is told to stop them.
  void Abandon(const std::string& executor);
  // Likewise, for one that has been away for longer than its lease.
  void Expire(const std::string& executor, Duration lease);
  void Report(SessionId session, std::span<const RunReport> reports);

  // Has a run stopped that is marked as cancelled or preempted. An executor that is away is told
  // when it connects.
  void Stop(JobNumber job);

  void Lend(std::uint64_t key, Loan loan);
  void EndLoan(std::uint64_t key) { loans_.erase(key); }

  // One round; true if another should follow at once.
  bool Schedule(bool may_lease, bool may_lease_ahead);
  // How soon a round is needed even if nothing happens.
  std::optional<Duration> NextRoundDelay() const;

  bool HasLeasesAhead() const { return leases_ahead_ > 0; }
  bool WaitsForRoom(JobNumber job) const { return gate_.Holds(job); }
  View view();
  // What pods that are not ours hold of a node, as its executor last said.
  void SetForeign(NodeId node, std::span<const logv1::Amount> amounts);
  Resources foreign(NodeId node) const {
    return node < foreign_.size() ? foreign_[node] : Resources();
  }

  const NodeHealth& health() const { return health_; }
  // Gives a node that was set aside another chance now.
  void Pardon(NodeId node);

 private:
  struct Session {
    SessionId id = 0;
    bool takes_leases_ahead = false;
  };
  struct Pipeline {
    std::deque<JobNumber> ahead;  // In the executor's order.
    bool recalling = false;
    std::deque<Time> recent_ends;
  };

  const JobDb& db() const { return journal_.db(); }
  const Session* SessionOf(NodeId node) const;
  void Send(Order::Kind kind, JobNumber job);

  std::vector<JobNumber> JobsOn(const std::string& executor) const;
  void EndRunsOf(const std::string& executor, const v1::Outcome& outcome);

  void RefreshOnline();
  void AddLoansToView();
  void Preempt(const Plan::Preemption& preemption);
  void StartAdmitted();
  void Lease(const Plan::Placement& placement);
  void LeaseAhead(JobNumber job, NodeId node);
  void Observe(const std::string& executor, SessionId session, const RunReport& report);
  void NoteHealth(NodeId node, const v1::Outcome& outcome);
  void End(JobNumber job, v1::Outcome outcome);
  void RetryOrEnd(JobNumber job, NodeId node, const v1::Outcome& outcome);

  // In leases_ahead.cc.
  void NotePace(NodeId node);
  bool MayPlaceTwice() const;
  void AvoidMovingHeads(std::vector<Plan::Placement>& placements);
  void RefillPipelines(const View& view, bool allowed);
  void RefillPipeline(const View& view, NodeId node, bool allowed);
  void Recall(Pipeline& pipeline);
  void Revoke(JobNumber job);
  void LeavePipeline(JobNumber job);

  Journal& journal_;
  Scheduler& scheduler_;
  IdSource& ids_;
  Time clock_;
  std::map<std::string, Session> sessions_;
  std::map<NodeId, Pipeline> pipelines_;
  std::size_t leases_ahead_ = 0;
  bool pacing_ = true;  // Whether the last round could lease ahead; if not, ends are not counted.
  std::map<std::uint64_t, Loan> loans_;
  std::vector<JobNumber> awaited_;
  std::vector<JobNumber> lenders_;
  std::vector<std::uint8_t> online_;
  std::size_t connected_nodes_ = 0;
  std::vector<Resources> foreign_;
  std::uint64_t foreign_version_ = 0;
  std::optional<std::uint64_t> online_as_of_;  // A nodes_version; unset when sessions change.
  StartGate gate_;
  NodeHealth health_;
  std::optional<Time> wake_at_;
  logv1::Event lease_event_;  // Kept, since there can be a million in a row.
};

}  // namespace armada
