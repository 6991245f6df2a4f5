#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/engine/journal.h"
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
  void Report(SessionId session, std::span<const RunReport> reports);

  // Asks for the job's run to be stopped. An executor that is away is told when it connects.
  void Stop(JobNumber job);

  void Lend(std::uint64_t key, Loan loan);
  void EndLoan(std::uint64_t key) { loans_.erase(key); }

  // One round; true if another should follow at once.
  bool Schedule(bool may_lease, bool may_lease_ahead);
  // How soon a round is needed even if nothing happens.
  std::optional<Duration> NextRoundDelay() const;

  bool HasLeasesAhead() const { return leases_ahead_ > 0; }
  View view();

 private:
  struct Pipeline {
    std::deque<JobNumber> ahead;  // In the executor's order.
    bool recalling = false;
    std::deque<Time> recent_ends;
  };

  const JobDb& db() const { return journal_.db(); }
  std::optional<SessionId> SessionOf(NodeId node) const;
  void Send(Order::Kind kind, JobNumber job);

  void AddLoansToView();
  void Lease(JobNumber job, NodeId node);
  void LeaseAhead(JobNumber job, NodeId node);
  void Revoke(JobNumber job);
  void LeavePipeline(JobNumber job);
  void RefillPipeline(const View& view, NodeId node, bool allowed);
  void Observe(SessionId session, const RunReport& report);
  void End(JobNumber job, const v1::Outcome& outcome);

  Journal& journal_;
  Scheduler& scheduler_;
  IdSource& ids_;
  Time clock_;
  std::map<std::string, SessionId> sessions_;
  std::map<NodeId, Pipeline> pipelines_;
  std::size_t leases_ahead_ = 0;
  std::map<std::uint64_t, Loan> loans_;
  std::vector<JobNumber> awaited_;
  std::vector<NodeCondition> conditions_;
};

}  // namespace armada
