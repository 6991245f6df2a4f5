#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "test_cluster.h"

namespace armada {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Counts = std::map<std::string, int>;

constexpr const char* kPreemptible = "armada-preemptible";

struct PreemptionCase {
  std::string name;
  std::vector<TestJobs> running;
  TestJobs arriving;
  std::vector<JobNumber> want_preempted;
  double protected_fraction = 1;
};

TestJobs Jobs(int count, const char* queue, const char* priority_class, int cpus = 1) {
  return {.count = count, .queue = queue, .cpus = cpus, .priority_class = priority_class};
}

// On one node of 8 cpus.
std::vector<PreemptionCase> PreemptionCases() {
  TestJobs gang = Jobs(3, "a", "low");
  gang.gang = "g";
  gang.cardinality = 3;
  return {
      {"NewestGoDownToTheFairShare", {Jobs(8, "a", kPreemptible)}, Jobs(8, "b", ""), {5, 6, 7, 8}},
      {"OnlyAsManyAsAreWanted", {Jobs(8, "a", kPreemptible)}, Jobs(1, "b", ""), {8}},
      {"NeverThoseOfAClassThatForbidsIt", {Jobs(8, "a", "")}, Jobs(8, "b", "high"), {}},
      {"NotAProtectedQueue", {Jobs(8, "a", kPreemptible)}, Jobs(8, "b", ""), {}, 2},
      {"NotToSwapPlaces", {Jobs(2, "a", kPreemptible, 4)}, Jobs(1, "b", "", 8), {}},
      {"NotAHigherClass", {Jobs(8, "a", "high")}, Jobs(8, "b", ""), {}},
      {"UrgencyPassesTheFairShare",
       {Jobs(8, "a", "low")},
       Jobs(1, "b", "high", 6),
       {3, 4, 5, 6, 7, 8}},
      {"UrgencyWithinAQueue",
       {Jobs(4, "a", "low"), Jobs(4, "a", kPreemptible)},
       Jobs(1, "a", "high"),
       {4}},
      {"ASmallOneIsSparedIfALargeOneMustGo",
       {Jobs(1, "a", "low", 7), Jobs(1, "a", "low")},
       Jobs(1, "a", "", 4),
       {1}},
      {"NoneIfAllWouldNotDo", {Jobs(4, "a", "low"), Jobs(4, "a", "")}, Jobs(1, "b", "high", 5), {}},
      {"AGangGoesWhole", {Jobs(5, "a", ""), gang}, Jobs(1, "b", "high"), {6, 7, 8}},
  };
}

class Preempts : public testing::TestWithParam<PreemptionCase> {};

TEST_P(Preempts, OnOneNode) {
  Policy policy = TestPolicy();
  policy.protected_fraction = GetParam().protected_fraction;
  TestCluster cluster({{8}}, policy);
  for (const TestJobs& jobs : GetParam().running) cluster.Submit(jobs);
  cluster.Round();
  cluster.Submit(GetParam().arriving);
  EXPECT_EQ(cluster.Settle(), GetParam().want_preempted);
  for (const JobNumber job : GetParam().want_preempted) {
    EXPECT_EQ(cluster.EndOf(job), "PREEMPTED: CAUSE_PREEMPTED");
  }
}

INSTANTIATE_TEST_SUITE_P(Scheduler, Preempts, testing::ValuesIn(PreemptionCases()),
                         [](const auto& row) { return row.param.name; });

// Job 2 has taken the place of job 1, which has not stopped yet.
class MidPreemption : public testing::Test {
 protected:
  MidPreemption() {
    cluster_.Submit({.priority_class = "low"});
    cluster_.Round();
    cluster_.Report({cluster_.Started(1)});
    cluster_.Submit({});
    orders_ = cluster_.Round();
  }

  std::vector<JobNumber> Starts() { return JobsOf(cluster_.Round(), Order::Kind::kStart); }

  TestCluster cluster_{{TestNode{1}}};
  std::vector<Order> orders_;
};

TEST_F(MidPreemption, TheTakerStartsOnceTheRoomIsFree) {
  EXPECT_THAT(JobsOf(orders_, Order::Kind::kStop), ElementsAre(1));
  EXPECT_THAT(JobsOf(orders_, Order::Kind::kStart), IsEmpty());
  cluster_.Report({cluster_.Stopped(1)});
  EXPECT_THAT(Starts(), ElementsAre(2));
}

TEST_F(MidPreemption, ARestartRepeatsTheStopAndStillWaits) {
  cluster_.Crash(/*from_snapshot=*/true);
  cluster_.Connect("boot", {cluster_.Started(1)});
  orders_ = cluster_.Round();
  EXPECT_THAT(JobsOf(orders_, Order::Kind::kStop), ElementsAre(1));
  EXPECT_THAT(JobsOf(orders_, Order::Kind::kStart), IsEmpty());
  cluster_.Report({cluster_.Stopped(1)});
  EXPECT_THAT(Starts(), ElementsAre(2));
  EXPECT_THAT(cluster_.EndOf(1), HasSubstr("PREEMPTED"));
}

TEST_F(MidPreemption, AJobThatFinishesFirstSucceeds) {
  cluster_.Report({cluster_.Exited(1)});
  EXPECT_THAT(Starts(), ElementsAre(2));
  EXPECT_THAT(cluster_.EndOf(1), HasSubstr("SUCCEEDED"));
}

TEST_F(MidPreemption, BothCanBeCancelled) {
  cluster_.engine().Cancel(std::vector<JobNumber>{1, 2}, "user", "");
  cluster_.Report({cluster_.Stopped(1)});
  EXPECT_THAT(Starts(), IsEmpty());
  EXPECT_THAT(cluster_.EndOf(1), HasSubstr("CANCELLED"));
  EXPECT_THAT(cluster_.EndOf(2), HasSubstr("CANCELLED"));
}

TEST(Preemption, WaitsForLeasesAheadToBeRecalled) {
  TestCluster cluster({{1}});
  cluster.Submit({.count = 40, .priority_class = "low"});
  JobNumber running = 1;
  for (cluster.Round(); !cluster.engine().runs().HasLeasesAhead(); cluster.Round()) {
    cluster.Report({cluster.Exited(running++)});
  }
  cluster.Submit({});
  std::vector<RunReport> recalled;
  for (const Order& order : cluster.Round()) {
    ASSERT_EQ(order.kind, Order::Kind::kRecall);
    recalled.push_back({.run = order.run, .recalled = true});
  }
  cluster.Report(recalled);
  EXPECT_THAT(cluster.Settle(), ElementsAre(running));
}

TEST(Preemption, LeavesAloneAJobThatLendsItsRoom) {
  TestCluster cluster({{1}});
  cluster.Submit({.priority_class = "low"});
  cluster.Round();
  cluster.engine().runs().Lend(1, {.run = cluster.db().runs().at(1).id, .open_ended = true});
  cluster.Submit({2});
  EXPECT_THAT(cluster.Settle(), IsEmpty());
  EXPECT_THAT(cluster.Leased(), ElementsAre(1, 2));
}

// Job 1 runs, and waits for a job like itself.
void AwaitItsLike(TestCluster& cluster, const TestJobs& job) {
  cluster.Submit(job);
  cluster.Round();
  cluster.engine().runs().Lend(1, {cluster.db().runs().at(1).id, {cluster.Submit(job).front()}});
  cluster.Round();
}

TEST(Lending, CoversFloatingResourcesAndGuests) {
  Policy policy;
  policy.floating["licence"]["default"] = 1;
  logv1::Toleration gpu;
  gpu.set_key("gpu");
  policy.classes[kPreemptible].away = {{100, {gpu}}};
  TestCluster licensed({{8}}, policy);
  AwaitItsLike(licensed, {.others = {{"licence", 1}}});
  EXPECT_THAT(licensed.Leased(), ElementsAre(1, 2));
  TestCluster tainted({{.cpus = 1, .taint = "gpu"}}, policy);
  AwaitItsLike(tainted, Jobs(1, "a", kPreemptible));
  EXPECT_THAT(tainted.Leased(), ElementsAre(1, 2));
}

TEST(Lending, DoesNotChargeTheQueueTwice) {
  TestCluster cluster({{2}});
  AwaitItsLike(cluster, Jobs(1, "a", kPreemptible));
  cluster.Submit(Jobs(3, "b", ""));
  cluster.Submit(Jobs(3, "c", ""));
  EXPECT_THAT(cluster.Settle(), IsEmpty());
}

TEST(Preemption, AGangThatWaitsForRoomIsCancelledWhole) {
  TestCluster cluster({{2}});
  cluster.Submit(Jobs(2, "a", "low"));
  cluster.Round();
  cluster.Submit({.count = 2, .gang = "g", .cardinality = 2});
  cluster.Round();
  EXPECT_EQ(cluster.engine().Cancel(std::vector<JobNumber>{3}, "user", ""), 1);
  cluster.Report({cluster.Stopped(1), cluster.Stopped(2)});
  EXPECT_THAT(JobsOf(cluster.Round(), Order::Kind::kStart), IsEmpty());
  EXPECT_THAT(cluster.EndOf(4), HasSubstr("CANCELLED"));
}

TEST(Preemption, FindsRunsWhoseNodeHasMovedToAnotherPool) {
  TestCluster cluster({{2}});
  cluster.Submit({.count = 2, .gang = "g", .cardinality = 2, .priority_class = "low"});
  cluster.Round();
  cluster.DeclareNodes({{.cpus = 2, .pool = "other"}});
  cluster.Submit({});
  EXPECT_THAT(cluster.Settle(), ElementsAre(1, 2));
}

TEST(Preemption, IsNotPutOffByAStreamOfShortJobs) {
  TestCluster cluster({{4}});
  cluster.Submit(Jobs(2, "slow", kPreemptible));
  cluster.Submit(Jobs(40, "fast", ""));
  cluster.Round();
  for (JobNumber job = 3; job < 20; ++job) {
    cluster.Report({cluster.Exited(job)});
    cluster.Round();
  }
  cluster.SetQueue("slow", 3);
  EXPECT_THAT(JobsOf(cluster.Round(), Order::Kind::kStop), ElementsAre(2));
}

TEST(Guests, UseTaintedNodesLastAndLeaveThemFirst) {
  Policy policy;
  logv1::Toleration gpu;
  gpu.set_key("gpu");
  policy.classes[kPreemptible].away = {{100, {gpu}}};
  TestCluster cluster({{.cpus = 2, .taint = "gpu"}, {1}}, policy);
  cluster.Submit(Jobs(4, "a", kPreemptible));
  cluster.Round();
  EXPECT_THAT(cluster.Leased(), ElementsAre(1, 2, 3));
  EXPECT_FALSE(cluster.db().runs().at(1).away);
  EXPECT_THAT(cluster.engine().scheduler().SchedulingReport(cluster.engine().runs().view()),
              HasSubstr("a-away"));
  cluster.Submit({.queue = "a", .cpus = 2, .tolerates = "gpu"});
  EXPECT_THAT(cluster.Settle(), ElementsAre(2, 3));
}

TEST(Guests, BorrowAnAwayPool) {
  Policy policy;
  policy.pools = {{"cpu", {"gpu"}}};
  TestCluster cluster({{.cpus = 1, .pool = "cpu"}, {.cpus = 2, .pool = "gpu"}}, policy);
  const auto pinned = [](TestJobs jobs, const char* pool) {
    jobs.selector[std::string(kPoolLabel)] = pool;
    return jobs;
  };
  cluster.Submit(pinned(Jobs(2, "fixed", ""), "cpu"));
  cluster.Submit(pinned(Jobs(3, "loose", kPreemptible), "cpu"));
  cluster.Round();
  EXPECT_EQ(cluster.LeasedByQueue(), (Counts{{"fixed", 1}, {"loose", 2}}));
  cluster.Submit(pinned(Jobs(2, "owner", ""), "gpu"));
  cluster.Settle();
  EXPECT_EQ(cluster.LeasedByQueue(), (Counts{{"fixed", 1}, {"owner", 2}}));
}

}  // namespace
}  // namespace armada
