#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "test_cluster.h"

namespace armada {
namespace {

using namespace std::chrono_literals;
using Kind = Order::Kind;
using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

TEST(Cancel, ARunningJobHoldsItsRoomUntilItsRunEnds) {
  TestCluster cluster({{1}});
  cluster.Submit({2});
  cluster.Round();
  cluster.engine().Cancel(std::vector<JobNumber>{1, 1, 99}, "user", "");
  EXPECT_THAT(cluster.Round(), ElementsAre(Field(&Order::kind, Kind::kStop)));
  EXPECT_EQ(cluster.EndOf(1), "");

  cluster.Report({cluster.Exited(1, 143)});
  EXPECT_THAT(JobsOf(cluster.Round(), Kind::kStart), ElementsAre(2));
  EXPECT_EQ(cluster.EndOf(1), "CANCELLED: CAUSE_EXITED");
}

TEST(Cancel, ThatComesTooLateLeavesASuccess) {
  TestCluster cluster({{1}});
  cluster.Submit({});
  cluster.Round();
  cluster.engine().Cancel(std::vector<JobNumber>{1}, "user", "");
  cluster.Report({cluster.Exited(1, 0)});
  cluster.Round();
  EXPECT_EQ(cluster.EndOf(1), "SUCCEEDED: CAUSE_EXITED");
}

TEST(Reconcile, ALeaseThatNeverArrivedIsSentAgainAsTheSameRun) {
  TestCluster cluster({{1}});
  cluster.Submit({});
  const Id run = cluster.Round().at(0).run;
  cluster.Crash(/*from_snapshot=*/false);
  cluster.Connect("boot");
  EXPECT_THAT(cluster.Round(),
              ElementsAre(AllOf(Field(&Order::kind, Kind::kStart), Field(&Order::run, run),
                                Field(&Order::attempt, 1))));
}

TEST(Reconcile, AfterARebootOnlyAnExitRecordIsBelieved) {
  TestCluster cluster({{2}});
  cluster.Submit({3});
  cluster.Round();
  cluster.Crash(/*from_snapshot=*/true);
  cluster.Connect("next boot", {cluster.Exited(1, 7)});
  EXPECT_THAT(JobsOf(cluster.Round(), Kind::kStart), ElementsAre(3));
  EXPECT_EQ(cluster.EndOf(1), "FAILED: CAUSE_EXITED");
  EXPECT_EQ(cluster.EndOf(2), "FAILED: CAUSE_LOST");
}

TEST(Reconcile, ACancelMadeMeanwhileIsDelivered) {
  TestCluster cluster({{2}});
  cluster.Submit({2});
  cluster.Round();
  cluster.engine().runs().Disconnect(cluster.session());
  cluster.engine().Cancel(std::vector<JobNumber>{1, 2}, "user", "");
  EXPECT_THAT(cluster.Round(), IsEmpty());
  cluster.Connect("boot", {cluster.Started(1)});
  EXPECT_THAT(JobsOf(cluster.Round(), Kind::kStop), ElementsAre(1));
  EXPECT_EQ(cluster.EndOf(2), "CANCELLED: CAUSE_STOPPED");
}

TEST(Reconcile, ARunThatTheLogDoesNotKnowIsStoppedAndForgotten) {
  TestCluster cluster({{1}});
  cluster.Connect("boot", {{.run = {1, 1}, .started_us = 1}, TestCluster::Exited(Id{2, 2}, 0)});
  EXPECT_THAT(cluster.Round(),
              ElementsAre(Field(&Order::kind, Kind::kStop), Field(&Order::kind, Kind::kForget)));
}

TEST(Lending, TheAwaitedJobGoesFirstAndTheRoomReturnsWithItsEnd) {
  TestCluster cluster({{1}});
  cluster.Submit({3});
  const Id parent = cluster.Round().at(0).run;
  cluster.Submit({});
  cluster.engine().runs().Lend(1, {parent, {4}});
  EXPECT_THAT(JobsOf(cluster.Round(), Kind::kStart), ElementsAre(4));
  cluster.Report({cluster.Exited(4)});
  EXPECT_THAT(JobsOf(cluster.Round(), Kind::kStart), IsEmpty());
}

TEST(Lending, RoomIsSavedUpForAnAwaitedJobThatNeedsMore) {
  TestCluster cluster({{2}});
  cluster.Submit({9});
  const Id parent = cluster.Round().at(0).run;
  cluster.Submit({.cpus = 2});
  cluster.engine().runs().Lend(1, {parent, {10}});
  EXPECT_THAT(JobsOf(cluster.Round(), Kind::kStart), IsEmpty());
  cluster.Report({cluster.Exited(2)});
  EXPECT_THAT(JobsOf(cluster.Round(), Kind::kStart), ElementsAre(10));
}

TEST(Lending, OnlyOneAwaitedJobAtATimeJumpsTheQueue) {
  TestCluster cluster({{2}});
  cluster.Submit({4});
  const Id parent = cluster.Round().at(0).run;
  cluster.Submit({2});
  cluster.engine().runs().Lend(1, {parent, {5, 6}});
  cluster.Report({cluster.Exited(2)});
  EXPECT_THAT(JobsOf(cluster.Round(), Kind::kStart), ElementsAre(5, 3));
}

// One cpu, through which eight jobs have just passed. Job 9 runs.
class LeasesAhead : public testing::Test {
 protected:
  void SetUp() override {
    cluster.Submit({30});
    for (JobNumber job = 1; job <= 8; ++job) {
      ASSERT_THAT(JobsOf(cluster.Round(), Kind::kStartWhenFree), IsEmpty());
      cluster.Report({cluster.Exited(job)});
    }
    ASSERT_THAT(JobsOf(cluster.Round(), Kind::kStartWhenFree),
                ElementsAre(10, 11, 12, 13, 14, 15, 16, 17));
  }

  void ExpectAllRecalled(const std::vector<Order>& orders) {
    ASSERT_EQ(JobsOf(orders, Kind::kRecall).size(), 8);
    for (const Order& order : orders) cluster.Report({{.run = order.run, .recalled = true}});
    EXPECT_FALSE(cluster.engine().runs().HasLeasesAhead());
  }

  TestCluster cluster{TestNode{1}};
};

TEST_F(LeasesAhead, HoldNothingAndAreNoAttempt) {
  EXPECT_THAT(cluster.Leased(), ElementsAre(9));
  EXPECT_EQ(cluster.db().jobs().at(10).attempts, 0);
}

TEST_F(LeasesAhead, TakeOverWithNoFurtherOrder) {
  cluster.Report({cluster.Exited(9), cluster.Started(10)});
  EXPECT_THAT(JobsOf(cluster.Round(), Kind::kStart), IsEmpty());
  EXPECT_THAT(cluster.Leased(), ElementsAre(10));
  EXPECT_EQ(cluster.db().jobs().at(10).attempts, 1);
}

TEST_F(LeasesAhead, StartInOrderWhenNothingRuns) {
  cluster.Report({cluster.Exited(9)});
  EXPECT_THAT(JobsOf(cluster.Round(), Kind::kStart), ElementsAre(10));
}

// Job 10 may have taken job 9's place by now, and an order to start it would then start nothing.
TEST_F(LeasesAhead, FillMoreRoomFromTheirEnd) {
  cluster.DeclareNodes({{3}});
  const std::vector<Order> orders = cluster.Round();
  EXPECT_THAT(JobsOf(orders, Kind::kStart), testing::UnorderedElementsAre(16, 17));
  EXPECT_THAT(JobsOf(orders, Kind::kRecall), IsEmpty());
}

TEST_F(LeasesAhead, AreRecalledWhereTheirEndHasALowerPriority) {
  cluster.engine().Reprioritize(std::vector<JobNumber>{17}, 5, "user");
  cluster.DeclareNodes({{2}});
  const std::vector<Order> orders = cluster.Round();
  EXPECT_THAT(JobsOf(orders, Kind::kStart), ElementsAre(10));
  EXPECT_THAT(JobsOf(orders, Kind::kRecall), testing::Contains(17));
}

TEST_F(LeasesAhead, AreRecalledWhenAnotherQueueContends) {
  cluster.Submit({.queue = "other"});
  ExpectAllRecalled(cluster.Round());
}

TEST_F(LeasesAhead, AreRecalledWhenTheOrderChanges) {
  cluster.engine().Reprioritize(std::vector<JobNumber>{10}, 5, "user");
  ExpectAllRecalled(cluster.Round());
}

TEST_F(LeasesAhead, AreRecalledBeforeANodeThatJoinsGetsAJob) {
  cluster.DeclareNodes({{2}}, "joined");
  cluster.engine().runs().Connect({"joined", 99, "boot", {}, /*takes_leases_ahead=*/false});
  ExpectAllRecalled(cluster.Round());
  EXPECT_THAT(JobsOf(cluster.Round(), Kind::kStart), ElementsAre(10, 11));
}

TEST_F(LeasesAhead, AreRecalledWhenJobsStopEnding) {
  cluster.Pass(cluster.engine().runs().NextRoundDelay().value());
  ExpectAllRecalled(cluster.Round());
}

TEST_F(LeasesAhead, AreQueuedAgainAfterACrash) {
  const RunReport running = cluster.Started(9);
  cluster.Crash(/*from_snapshot=*/true);
  cluster.Connect("boot", {running});
  EXPECT_THAT(cluster.Round(), IsEmpty());
  EXPECT_EQ(cluster.db().runs().size(), 1);
  EXPECT_EQ(cluster.EndOf(10), "");
}

TEST_F(LeasesAhead, AreLostAfterAPowerCutSinceTheyMayHaveRun) {
  cluster.Crash(/*from_snapshot=*/false);
  cluster.Connect("next boot");
  EXPECT_THAT(JobsOf(cluster.Round(), Kind::kStart), ElementsAre(18));
  EXPECT_EQ(cluster.EndOf(17), "FAILED: CAUSE_LOST");
}

TEST(Ids, RiseAcrossARestartWithTheClockSetBack) {
  TestCluster cluster({{1}});
  cluster.Submit({2});
  cluster.Round();
  cluster.Pass(-1h);
  cluster.Crash(/*from_snapshot=*/true);
  cluster.Submit({});
  EXPECT_GT(cluster.db().jobs().at(3).id, cluster.db().jobs().at(2).id);
}

}  // namespace
}  // namespace armada
