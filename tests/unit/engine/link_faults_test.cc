// Drives the engine and models of two executors through cut links, passed leases and crashes.

#include <array>
#include <deque>
#include <random>
#include <set>

#include <gtest/gtest.h>

#include "test_cluster.h"

namespace armada {
namespace {

constexpr int kExecutorCpus = 3;

struct Pod {
  Order order;
  RunReport report;

  bool live() const { return !report.outcome; }
};

struct Executor {
  std::string name;
  SessionId session = 0;  // 0 while it is cut off.
  std::map<Id, Pod> pods;
  // On their way:
  std::deque<Order> orders;
  std::vector<RunReport> reports;
};

class LinkedWorld {
 public:
  explicit LinkedWorld(unsigned seed) : random_(seed) {
    for (Executor& executor : executors_) Connect(executor);
  }

  void Step() {
    Executor& executor = executors_.at(Below(2));
    const int roll = Below(1000);
    if (roll < 30) return Submit();
    if (roll < 40) return Cancel();
    if (roll < 44) return Crash();
    if (roll < 60) return Cut(executor);
    if (roll < 90) return PassTheLease(executor);
    if (roll < 140) return Connect(executor);
    if (roll < 350) return Commit();
    if (roll < 550) return DeliverOrders(executor, Below(4));
    if (roll < 700) return DeliverReports(executor);
    AdvanceAPod(executor);
  }

  void Drain() {
    const auto busy = [](const Executor& executor) { return !executor.pods.empty(); };
    for (int i = 0; i < 10'000; ++i) {
      if (cluster_.db().jobs().empty() && std::ranges::none_of(executors_, busy)) break;
      cluster_.Pass(std::chrono::minutes(1));  // Nodes may have been set aside.
      Commit();
      for (Executor& executor : executors_) {
        if (executor.session == 0) Connect(executor);
        DeliverOrders(executor, static_cast<int>(executor.orders.size()));
        AdvanceAPod(executor);
        DeliverReports(executor);
      }
    }
    Commit();
    EXPECT_TRUE(cluster_.db().jobs().empty());
    EXPECT_TRUE(std::ranges::none_of(executors_, busy));
    EXPECT_EQ(cluster_.Replay().Snapshot(), cluster_.db().Snapshot());
  }

  int lapsed_runs() const { return lapsed_runs_; }

 private:
  int Below(int bound) { return static_cast<int>(random_() % bound); }

  void Submit() {
    const bool once = Below(2) == 0;
    const TestJobs jobs{
        .count = 1 + Below(4), .priority_class = once ? "" : "low", .retries = once ? 0U : 2U};
    const std::vector<JobNumber> numbers = cluster_.Submit(jobs);
    Commit();
    if (once) only_once_.insert(numbers.begin(), numbers.end());
  }

  void Cancel() {
    const JobNumber job = 1 + (random_() % (cluster_.db().last_job() + 1));
    cluster_.engine().Cancel({&job, 1}, "user", "");
  }

  void Commit() {
    for (const Order& order : cluster_.Round()) {
      for (Executor& executor : executors_) {
        if (executor.session == order.session) executor.orders.push_back(order);
      }
    }
  }

  void Crash() {
    for (Executor& executor : executors_) Cut(executor);
    cluster_.Crash(/*from_snapshot=*/Below(2) == 0);
  }

  void Cut(Executor& executor) {
    cluster_.engine().runs().Disconnect(std::exchange(executor.session, 0));
    executor.orders.clear();
    executor.reports.clear();
  }

  void Connect(Executor& executor) {
    Cut(executor);
    std::vector<RunReport> known;
    known.reserve(executor.pods.size());
    for (const auto& [run, pod] : executor.pods) known.push_back(pod.report);
    executor.session = ++last_session_;
    cluster_.DeclareNodes({{kExecutorCpus}, {kExecutorCpus}}, executor.name);
    cluster_.engine().runs().Connect(
        {executor.name, executor.session, "epoch", known, /*takes_leases_ahead=*/false});
    Commit();  // An executor is welcomed only once the log holds its Hello.
  }

  void PassTheLease(Executor& executor) {
    if (executor.session != 0) return;
    for (auto& [run, pod] : executor.pods) {
      lapsed_runs_ += pod.live() ? 1 : 0;
      End(executor, pod, v1::CAUSE_LOST);
    }
    cluster_.engine().runs().Expire(executor.name, std::chrono::hours(1));
  }

  void DeliverOrders(Executor& executor, int count) {
    for (; count > 0 && !executor.orders.empty(); --count) {
      const Order order = executor.orders.front();
      executor.orders.pop_front();
      if (order.kind == Order::Kind::kForget) {
        executor.pods.erase(order.run);
        continue;
      }
      const auto [entry, added] = executor.pods.try_emplace(order.run, Pod{order, {order.run}});
      if (order.kind == Order::Kind::kStop) End(executor, entry->second, v1::CAUSE_STOPPED);
      if (order.kind != Order::Kind::kStart || !added) continue;
      EXPECT_TRUE(created_.insert(order.run).second) << "a run of " << order.job << " is repeated";
      EXPECT_EQ(CountLive([&](const Order& other) { return other.job == order.job; }), 1);
      EXPECT_LE(CountLive([&](const Order& other) { return other.node == order.node; }),
                kExecutorCpus);
      entry->second.report.detail.emplace().set_pod_uid("uid");
      executor.reports.push_back(entry->second.report);
    }
  }

  void DeliverReports(Executor& executor) {
    cluster_.engine().runs().Report(executor.session, std::exchange(executor.reports, {}));
  }

  void AdvanceAPod(Executor& executor) {
    if (executor.pods.empty()) return;
    Pod& pod =
        std::next(executor.pods.begin(), Below(static_cast<int>(executor.pods.size())))->second;
    if (!pod.live()) return;
    if (pod.report.started_us != 0) return End(executor, pod, v1::CAUSE_EXITED);
    if (Below(5) == 0) return End(executor, pod, v1::CAUSE_RETURNED);
    const JobNumber job = pod.order.job;
    EXPECT_TRUE(started_.insert(job).second || !only_once_.contains(job)) << job << " runs twice";
    pod.report.started_us = 1;
    executor.reports.push_back(pod.report);
  }

  void End(Executor& executor, Pod& pod, v1::Cause cause) {
    if (!pod.live()) return;
    v1::Outcome& outcome = pod.report.outcome.emplace();
    outcome.set_cause(cause);
    outcome.set_exit_code(cause == v1::CAUSE_EXITED ? Below(2) : 1);
    outcome.set_attempted(Below(2) == 0);
    executor.reports.push_back(pod.report);
  }

  int CountLive(const auto& matches) const {
    int count = 0;
    for (const Executor& executor : executors_) {
      for (const auto& [run, pod] : executor.pods) count += pod.live() && matches(pod.order);
    }
    return count;
  }

  std::mt19937 random_;
  TestCluster cluster_{std::vector<TestNode>(), MakeFairScheduler(TestPolicy())};
  std::array<Executor, 2> executors_{{{"east"}, {"west"}}};
  SessionId last_session_ = 1'000'000;
  std::set<Id> created_;
  std::set<JobNumber> only_once_;
  std::set<JobNumber> started_;
  int lapsed_runs_ = 0;
};

TEST(LinkFaults, LoseNoJobRunNoneTwiceAndLeaveNoPod) {
  int lapsed_runs = 0;
  for (unsigned seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    LinkedWorld world(seed);
    for (int step = 0; step < 1500; ++step) world.Step();
    world.Drain();
    lapsed_runs += world.lapsed_runs();
  }
  EXPECT_GT(lapsed_runs, 100);
}

}  // namespace
}  // namespace armada
