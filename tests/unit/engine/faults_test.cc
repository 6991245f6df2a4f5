// Drives the engine and a model of the supervisor through random work, delays and crashes.

#include <algorithm>
#include <deque>
#include <random>
#include <set>

#include <gtest/gtest.h>

#include "test_cluster.h"

namespace armada {
namespace {

constexpr int kCpus = 4;

class World {
 public:
  explicit World(unsigned seed) : random_(seed) {}

  void Step() {
    const int roll = Below(1000);
    if (roll < 15) return Submit();
    if (roll < 20) return Cancel();
    if (roll < 23) return Reprioritize();
    if (roll < 28) return Crash(/*reboot=*/roll == 27);
    if (roll < 250) return Commit();
    if (roll < 550) return DeliverOrders(Below(8));
    if (roll < 750) return DeliverReports();
    EndARun();
  }

  void Drain() {
    for (int i = 0; i < 10'000 && !cluster_.db().jobs().empty(); ++i) {
      Commit();
      DeliverOrders(static_cast<int>(orders_.size()));
      EndARun();
      DeliverReports();
    }
    Commit();
    EXPECT_TRUE(cluster_.db().jobs().empty());
    EXPECT_EQ(cluster_.db().nodes()[0].allocated[kCpuId], 0);
    EXPECT_EQ(cluster_.Replay().Snapshot(), cluster_.db().Snapshot());
  }

  int handovers() const { return handovers_; }

 private:
  int Below(int bound) { return static_cast<int>(random_() % bound); }

  JobNumber AnyJob() { return 1 + random_() % (cluster_.db().last_job() + 1); }

  void Submit() {
    if (Below(4) > 0) {
      cluster_.Submit({.count = 1 + Below(40)});
    } else {
      cluster_.Submit({.count = 2,
                       .queue = Below(2) == 0 ? "q" : "other",
                       .cpus = 1 + Below(3),
                       .gang = Below(2) == 0 ? "" : "g",
                       .cardinality = 2});
    }
  }

  void Cancel() {
    wants_cancel_ = cluster_.engine().runs().HasLeasesAhead();
    if (wants_cancel_) return;
    const JobNumber job = AnyJob();
    const bool queued = cluster_.db().IsQueued(job);
    cluster_.engine().Cancel({&job, 1}, "user", "");
    Commit();
    if (queued) cancelled_while_queued_.insert(job);
  }

  void Reprioritize() {
    const JobNumber job = AnyJob();
    cluster_.engine().Reprioritize({&job, 1}, Below(3), "user");
  }

  void Commit() {
    cluster_.Pass(std::chrono::milliseconds(Below(5)));
    for (const Order& order : cluster_.Round(!wants_cancel_)) {
      if (order.job != 0) cpus_[order.job] = CpusOf(order.job);
      orders_.push_back(order);
    }
    if (wants_cancel_) Cancel();
  }

  std::int64_t CpusOf(JobNumber number) {
    const Job* job = cluster_.db().FindJob(number);
    return job == nullptr ? cpus_[number] : cluster_.db().shape(job->shape).requests[kCpuId] / 1000;
  }

  void Crash(bool reboot) {
    Commit();
    EXPECT_EQ(cluster_.Replay().Snapshot(), cluster_.db().Snapshot());
    DeliverReports();  // Applied, and lost with the engine.
    DeliverOrders(Below(4));
    cluster_.Crash(/*from_snapshot=*/Below(2) == 0);
    orders_.clear();
    reports_.clear();
    waiting_.clear();
    for (auto& [run, order] : running_) order.slot = 0;
    if (reboot) {
      epoch_ += "+";
      running_.clear();
      records_.clear();
    }
    std::vector<RunReport> remembered;
    remembered.reserve(records_.size());
    for (const auto& [run, report] : records_) remembered.push_back(report);
    cluster_.Connect(epoch_, remembered);
  }

  void DeliverOrders(int count) {
    for (; count > 0 && !orders_.empty(); --count) {
      const Order order = orders_.front();
      orders_.pop_front();
      const bool known = records_.contains(order.run);
      std::erase_if(waiting_, [&](const Order& other) { return other.run == order.run; });
      if (order.kind == Order::Kind::kStart && !known) Start(order);
      if (order.kind == Order::Kind::kStartWhenFree && !known) waiting_.push_back(order);
      if (order.kind == Order::Kind::kRecall && !known) reports_.push_back({order.run, true});
      if (order.kind == Order::Kind::kForget) records_.erase(order.run);
    }
  }

  void DeliverReports() { cluster_.Report(std::exchange(reports_, {})); }

  void Start(const Order& order) {
    EXPECT_TRUE(started_.insert(order.job).second) << "job " << order.job << " starts twice";
    EXPECT_FALSE(cancelled_while_queued_.contains(order.job)) << order.job << " was cancelled";
    running_[order.run] = order;
    reports_.push_back(records_[order.run] = {.run = order.run, .started_us = 1});
    std::int64_t used = 0;
    for (const auto& [run, running] : running_) used += cpus_.at(running.job);
    EXPECT_LE(used, kCpus) << "job " << order.job << " overfills the node";
  }

  void EndARun() {
    if (running_.empty()) return;
    const Order ended =
        running_.extract(std::next(running_.begin(), Below(static_cast<int>(running_.size()))))
            .mapped();
    reports_.push_back(records_[ended.run] = TestCluster::Exited(ended.run, Below(2)));
    if (waiting_.empty() || waiting_.front().slot != ended.slot) return;
    ++handovers_;
    Start(waiting_.front());
    waiting_.pop_front();
  }

  std::mt19937 random_;
  TestCluster cluster_{TestNode{kCpus}};
  bool wants_cancel_ = false;
  std::deque<Order> orders_;
  std::vector<RunReport> reports_;

  // The supervisor.
  std::string epoch_ = "boot";
  std::map<Id, RunReport> records_;
  std::map<Id, Order> running_;
  std::deque<Order> waiting_;

  // What the checks need.
  std::map<JobNumber, std::int64_t> cpus_;
  std::set<JobNumber> started_;
  std::set<JobNumber> cancelled_while_queued_;
  int handovers_ = 0;
};

TEST(Faults, NoJobStartsTwiceNoNodeIsOverfilledAndEveryJobEnds) {
  int handovers = 0;
  for (unsigned seed = 1; seed <= 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    World world(seed);
    for (int step = 0; step < 2000 && !HasFailure(); ++step) world.Step();
    world.Drain();
    handovers += world.handovers();
  }
  EXPECT_GT(handovers, 1000) << "too few leases ahead were used for this to test them";
}

}  // namespace
}  // namespace armada
