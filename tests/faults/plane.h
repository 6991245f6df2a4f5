#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "dice.h"
#include "referee.h"
#include "test_cluster.h"

namespace armada::faults {

// A control plane: the real engine, in a model of its host and of its disk.
class Plane {
 public:
  struct Command {
    std::function<void(Engine&)> run;
    std::function<void()> on_stored;  // Even if a crash then loses the reply.
    std::function<void()> on_reply;
    std::function<void()> on_failure;  // In place of the reply, once there is a new engine.
    bool after_recall = false;
  };
  // What the views would hold of a job.
  struct StoredJob {
    JobNumber origin = 0;  // The user's job, of which this may be a remote's copy.
    int cpus = 0;
  };

  Plane(std::string name, Dice& dice, Referee& referee);

  const std::string& name() const { return name_; }
  const JobDb& db() const { return engine_->db(); }
  // Changes with each crash or failed commit, which ends every session.
  int life() const { return life_; }
  SessionId NewSession() { return ++last_session_; }

  // At once, unless it must wait for a recall or for a new engine.
  void Execute(Command command);
  // Within a command. The jobs are in `stored` once that is.
  JobIds Submit(const TestJobs& jobs, JobNumber origin = 0);
  const StoredJob& stored(JobNumber job) const { return stored_.at(job); }

  // Schedules, and hands all that has happened to the disk. After a failed commit it first
  // rebuilds.
  void Round();
  // The oldest batch that the disk has been handed is durable.
  void Sync();
  void Flush();
  // Some of the oldest batches may prove to be stored, and the rest are lost.
  void Crash();
  // Some of the oldest batches make a commit that fails, though it may be stored whole. The rest
  // are lost. Unlike a crash it spares the commands that have yet to run, which the new engine
  // gets.
  void FailACommit();

  // The jobs that a recovery would find, live or ended, by the snapshot and the log alone.
  JobIds FindJobsOnDisk() const { return FindJobs(ReadDisk()); }
  void CheckReplay() const;
  bool IsAtRest() const;
  // Those that have not ended, each on a line that it begins.
  std::string DescribeJobs();

  std::map<SessionId, std::deque<Order>> orders;  // Each who listens has an entry.
  std::function<void(const logv1::Event&)> on_event;
  std::function<void(const JobIds& found)> on_recovery;

 private:
  struct Batch {
    Output output;
    std::vector<Command> commands;
    std::map<JobNumber, StoredJob> jobs;
  };

  void Begin(JobDb db);
  Batch Store();
  void LoseUnsynced();
  void Recover();
  JobDb ReadDisk() const;
  JobIds FindJobs(const JobDb& recovered) const;
  JobDb Replay() const;
  bool IsIdle() const;

  const std::string name_;
  Dice& dice_;
  Referee& referee_;
  std::unique_ptr<Engine> engine_;
  int life_ = 0;
  SessionId last_session_ = 0;
  bool failed_ = false;  // From a failed commit until the rebuild.
  std::deque<Command> awaiting_engine_;
  std::deque<Command> awaiting_recall_;
  std::vector<Command> unanswered_;
  Batch open_;
  std::deque<Batch> unsynced_;
  std::vector<logv1::Record> log_;
  std::map<JobNumber, StoredJob> stored_;
  std::vector<std::string> snapshot_;
  std::size_t snapshot_records_ = 0;
};

}  // namespace armada::faults
