#pragma once

#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/engine/engine.h"

namespace armada {

struct TestNode {
  int cpus = 1;
  int memory = 0;
  std::map<std::string, std::string> labels;
  std::map<std::string, int> others;  // Resources.
  std::string pool = "default";
  std::string taint;
  bool cordoned = false;
  int foreign_cpus = 0;
  std::uint32_t lacks = 0;
};

struct TestJobs {
  int count = 1;
  std::string queue = "q";
  int cpus = 1;
  int memory = 0;
  std::uint32_t priority = 0;
  std::string gang;
  std::uint32_t cardinality = 0;
  std::string uniformity;
  std::map<std::string, std::string> selector;
  std::map<std::string, int> others;  // Resources.
  std::string priority_class;
  std::string tolerates;
  int time_limit_s = 0;
  std::uint32_t retries = 0;
  bool fail_fast = false;
  std::uint32_t max_running = 0;
  std::vector<JobNumber> after;  // In order. They had not ended when the submit looked.
  v1::Rule rule = v1::RULE_ALL_SUCCESS;
  std::uint32_t needs = 0;
  std::optional<logv1::Route> route;
};

// The built-in classes, and "low" (500) and "high" (2000), both preemptible.
Policy TestPolicy();

logv1::NodesDeclared NodesOf(const std::vector<TestNode>& nodes, const std::string& executor);
std::vector<JobNumber> SubmitTo(Engine& engine, const TestJobs& jobs);

// An engine with its log in memory and one executor, in virtual time.
class TestCluster {
 public:
  TestCluster(std::initializer_list<TestNode> nodes, Policy policy = TestPolicy())
      : TestCluster(nodes, MakeFairScheduler(std::move(policy))) {}
  TestCluster(const std::vector<TestNode>& nodes, std::unique_ptr<Scheduler> scheduler);

  Engine& engine() { return *engine_; }
  const JobDb& db() const { return engine_->db(); }
  SessionId session() const { return session_; }

  void DeclareNodes(const std::vector<TestNode>& nodes, const std::string& executor = "test");
  void SetQueue(const std::string& name, double priority_factor, bool cordoned = false);
  std::vector<JobNumber> Submit(const TestJobs& jobs) { return SubmitTo(*engine_, jobs); }
  void Pass(Duration time);

  void Connect(const std::string& epoch, std::vector<RunReport> runs = {});
  void Report(const std::vector<RunReport>& reports);
  RunReport Started(JobNumber job) const;
  RunReport Exited(JobNumber job, int exit_code = 0) const;
  static RunReport Exited(Id run, int exit_code);

  // As an executor does after an order to stop.
  RunReport Stopped(JobNumber job) const;
  // Runs rounds and stops the runs that they preempt, until there are none. Returns their jobs.
  std::vector<JobNumber> Settle();

  // Schedules and commits, and returns the orders that may now be sent.
  std::vector<Order> Round(bool may_lease_ahead = true);

  // Loses what is not committed, and goes on from the log or from a snapshot of it.
  void Crash(bool from_snapshot);
  JobDb Replay() const;
  const std::vector<logv1::Record>& log() const { return log_; }

  // The jobs that hold resources, in order; and their number by queue.
  std::vector<JobNumber> Leased() const;
  std::map<std::string, int> LeasedByQueue() const;
  // From the log: the state's name, then the reason or the run's cause. Empty if it has not ended.
  std::string EndOf(JobNumber job) const;

 private:
  std::unique_ptr<Engine> engine_;
  std::vector<logv1::Record> log_;
  Time now_ = FromMicros(1'700'000'000'000'000);
  SessionId session_ = 0;
};

// The jobs of the orders of one kind that start a run.
std::vector<JobNumber> JobsOf(const std::vector<Order>& orders, Order::Kind kind);

}  // namespace armada
