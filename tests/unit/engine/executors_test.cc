// What the engine makes of executors elsewhere: their nodes, their silence and what they give back.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "test_cluster.h"

namespace armada {
namespace {

using std::chrono::minutes;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

constexpr SessionId kFarSession = 1000;

void ConnectFar(TestCluster& cluster, std::vector<RunReport> runs = {}) {
  cluster.engine().runs().Connect(
      {"far", kFarSession, "epoch", std::move(runs), /*takes_leases_ahead=*/false});
}

RunReport Returned(const TestCluster& cluster, JobNumber job, bool attempted) {
  v1::Outcome outcome;
  outcome.set_cause(v1::CAUSE_RETURNED);
  outcome.set_attempted(attempted);
  return {.run = cluster.db().runs().at(job).id, .outcome = outcome};
}

RunReport HasPod(const TestCluster& cluster, JobNumber job) {
  v1::RunDetail detail;
  detail.set_pod_uid("uid");
  return {.run = cluster.db().runs().at(job).id, .detail = detail};
}

std::vector<JobNumber> Starts(TestCluster& cluster) {
  return JobsOf(cluster.Round(false), Order::Kind::kStart);
}

TEST(Nodes, OnlyWhatChangedIsLogged) {
  TestCluster cluster({{1}, {1}, {1}});
  const std::size_t records = cluster.log().size();
  cluster.DeclareNodes({{1}, {.cpus = 1, .foreign_cpus = 1}, {1}});
  cluster.Round();
  EXPECT_THAT(cluster.log(), SizeIs(records));

  cluster.DeclareNodes({{1}, {2}});
  cluster.Round();
  const logv1::NodesDeclared& logged = cluster.log().back().events(0).nodes_declared();
  ASSERT_EQ(logged.nodes_size(), 1);
  EXPECT_EQ(logged.nodes(0).name(), "node-1");
  EXPECT_THAT(logged.removed(), ElementsAre(2));

  for (const bool from_snapshot : {false, true}) {
    cluster.Crash(from_snapshot);
    std::vector<bool> present;
    for (const Node& node : cluster.db().nodes()) present.push_back(node.present);
    EXPECT_THAT(present, ElementsAre(true, true, false));
  }
}

TEST(Nodes, ForeignLoadMakesJobsWaitAndRejectsNone) {
  TestCluster cluster({{.cpus = 4, .foreign_cpus = 3}});
  cluster.Submit({.cpus = 1});
  cluster.Submit({.cpus = 3});
  EXPECT_THAT(Starts(cluster), ElementsAre(1));
  EXPECT_EQ(cluster.EndOf(2), "");

  cluster.DeclareNodes({{.cpus = 4, .foreign_cpus = 1}});
  EXPECT_THAT(Starts(cluster), IsEmpty());
  cluster.DeclareNodes({{4}});
  EXPECT_THAT(Starts(cluster), ElementsAre(2));
}

TEST(Nodes, ForeignLoadThatOverfillsANodeStopsNothing) {
  TestCluster cluster({{2}});
  cluster.Submit({.count = 3, .priority_class = "low"});
  EXPECT_THAT(Starts(cluster), ElementsAre(1, 2));

  cluster.DeclareNodes({{.cpus = 2, .foreign_cpus = 5}});
  EXPECT_THAT(cluster.Round(false), IsEmpty());
  cluster.Report({cluster.Exited(1)});
  EXPECT_THAT(Starts(cluster), IsEmpty());
  EXPECT_THAT(cluster.Leased(), ElementsAre(2));
}

TEST(Nodes, AJobGoesOnlyWhereNothingThatItNeedsIsLacking) {
  TestCluster cluster({{.cpus = 9, .lacks = v1::ABILITY_PROCESSES | v1::ABILITY_OUTPUTS},
                       {.cpus = 1, .lacks = v1::ABILITY_KUBERNETES}});
  cluster.Submit({.count = 2, .needs = v1::ABILITY_PROCESSES});
  cluster.Submit({.needs = v1::ABILITY_KUBERNETES});
  cluster.Submit({.needs = v1::ABILITY_KUBERNETES | v1::ABILITY_OUTPUTS});
  cluster.Round(false);

  EXPECT_THAT(cluster.Leased(), ElementsAre(1, 3));
  EXPECT_EQ(cluster.db().runs().at(1).node, 1);
  EXPECT_EQ(cluster.db().runs().at(3).node, 0);
  EXPECT_THAT(cluster.EndOf(4), HasSubstr("REJECTED: no node can send outputs back"));
}

TEST(Nodes, JobsWaitForTheFirst) {
  TestCluster cluster({});
  cluster.Submit({});
  EXPECT_THAT(Starts(cluster), IsEmpty());
  cluster.DeclareNodes({{1}});
  EXPECT_THAT(Starts(cluster), ElementsAre(1));
}

TEST(Executors, HaveNoSayInEachOthersRuns) {
  TestCluster cluster({{1}});
  cluster.Submit({});
  cluster.Round(false);

  ConnectFar(cluster, {cluster.Exited(1)});
  const std::vector<RunReport> again = {cluster.Exited(1)};
  cluster.engine().runs().Report(kFarSession, again);

  for (const Order& order : cluster.Round(false)) EXPECT_EQ(order.session, kFarSession);
  EXPECT_THAT(cluster.Leased(), ElementsAre(1));
}

TEST(Executors, ThatMayBeCutOffGetNoLeasesAhead) {
  TestCluster cluster({});
  cluster.DeclareNodes({{1}}, "far");
  ConnectFar(cluster);
  cluster.Submit({.count = 100});
  for (JobNumber job = 1; job < 50; ++job) {
    ASSERT_THAT(JobsOf(cluster.Round(), Order::Kind::kStart), ElementsAre(job));
    ASSERT_FALSE(cluster.engine().runs().HasLeasesAhead());
    const std::vector<RunReport> ended = {cluster.Exited(job)};
    cluster.engine().runs().Report(kFarSession, ended);
  }
}

TEST(Executors, ARunThatHadAPodIsNeverOrderedAgain) {
  for (const bool from_snapshot : {false, true}) {
    TestCluster cluster({{2}});
    cluster.Submit({.count = 2});
    cluster.Round(false);
    cluster.Report({HasPod(cluster, 1)});
    cluster.Round(false);

    cluster.Crash(from_snapshot);
    cluster.Connect("boot");

    EXPECT_THAT(Starts(cluster), ElementsAre(2));
    EXPECT_EQ(cluster.EndOf(1), "FAILED: CAUSE_LOST");
  }
}

TEST(Leases, ThatPassFailJobsUnlessTheyHaveRetries) {
  TestCluster cluster({{2}});
  cluster.Submit({});
  cluster.Submit({.retries = 1});
  cluster.Round(false);
  const std::vector<RunReport> old_runs = {cluster.Started(1), cluster.Started(2)};
  cluster.Report(old_runs);
  cluster.engine().runs().Disconnect(cluster.session());

  cluster.engine().runs().Expire("test", minutes(60));
  EXPECT_THAT(cluster.Round(false), IsEmpty());
  EXPECT_EQ(cluster.EndOf(1), "FAILED: CAUSE_LOST");
  EXPECT_TRUE(cluster.db().IsQueued(2));

  cluster.Connect("boot", old_runs);
  std::vector<Id> stopped;
  std::vector<Id> started;
  for (const Order& order : cluster.Round(false)) {
    (order.kind == Order::Kind::kStop ? stopped : started).push_back(order.run);
  }
  EXPECT_THAT(stopped, ElementsAre(old_runs[0].run, old_runs[1].run));
  EXPECT_THAT(started, ElementsAre(cluster.db().runs().at(2).id));
  EXPECT_NE(started.at(0), old_runs[1].run);
}

TEST(Leases, GivenBackUntriedCostNothing) {
  TestCluster cluster({{1}});
  cluster.Submit({});
  for (int i = 0; i < 20; ++i) {
    ASSERT_THAT(Starts(cluster), ElementsAre(1));
    cluster.Report({Returned(cluster, 1, /*attempted=*/false)});
  }
  EXPECT_THAT(Starts(cluster), ElementsAre(1));
}

TEST(Leases, GivenBackAfterATryGoToAnotherNodeUpToALimit) {
  struct Case {
    int nodes;
    std::uint32_t most_returns;
    bool fail_fast;
    std::size_t tries;
  };
  for (const Case& c :
       {Case{9, 3, false, 4}, {9, 0, false, 1}, {2, 3, false, 2}, {9, 3, true, 1}}) {
    Policy policy = TestPolicy();
    policy.retries.most_returns = c.most_returns;
    TestCluster cluster(std::vector<TestNode>(c.nodes), MakeFairScheduler(policy));
    cluster.Submit({.fail_fast = c.fail_fast});
    std::set<NodeId> tried;
    while (!Starts(cluster).empty()) {
      ASSERT_TRUE(tried.insert(cluster.db().runs().at(1).node).second);
      cluster.Report({Returned(cluster, 1, /*attempted=*/true)});
    }
    EXPECT_THAT(tried, SizeIs(c.tries));
    EXPECT_THAT(cluster.EndOf(1), HasSubstr("FAILED"));
  }
}

TEST(Leases, CannotBeGivenBackOnceTheJobHasRun) {
  TestCluster cluster({{1}, {1}});
  cluster.Submit({});
  cluster.Round(false);
  cluster.Report({cluster.Started(1), Returned(cluster, 1, /*attempted=*/false)});
  EXPECT_THAT(Starts(cluster), IsEmpty());
  EXPECT_EQ(cluster.EndOf(1), "FAILED: CAUSE_LOST");
}

// Ends every run `turns` times, and returns how many each node had.
template <typename Fails>
std::map<NodeId, int> Churn(TestCluster& cluster, int turns, const Fails& fails) {
  std::map<NodeId, int> runs;
  for (int turn = 0; turn < turns; ++turn) {
    cluster.Round(false);
    for (const JobNumber job : cluster.Leased()) {
      const NodeId node = cluster.db().runs().at(job).node;
      ++runs[node];
      cluster.Report({cluster.Exited(job, fails(node, turn) ? 1 : 0)});
    }
  }
  return runs;
}

TEST(SettingAside, LastsForItsPeriodOrUntilAPardon) {
  TestCluster cluster({{1}, {1}, {1}, {1}});
  const auto one_is_bad = [](NodeId node, int) { return node == 2; };
  cluster.Submit({.count = 1000});
  EXPECT_EQ(Churn(cluster, 20, one_is_bad).at(2), 8);
  EXPECT_EQ(cluster.engine().runs().NextRoundDelay(), minutes(10));

  cluster.Pass(minutes(9));
  EXPECT_FALSE(Churn(cluster, 5, one_is_bad).contains(2));
  cluster.Pass(minutes(1));
  EXPECT_EQ(Churn(cluster, 20, one_is_bad).at(2), 8);

  cluster.engine().runs().Pardon(2);
  EXPECT_EQ(Churn(cluster, 1, one_is_bad).at(2), 1);
}

TEST(SettingAside, NeedsTheNodeToBeAtFault) {
  struct Case {
    const char* name;
    int nodes;
    bool (*fails)(NodeId, int);
    std::size_t set_aside;
  };
  for (const Case& c : std::vector<Case>{
           {"jobs that fail everywhere", 4, [](NodeId, int) { return true; }, 0},
           {"and then recover", 4, [](NodeId, int turn) { return turn < 20; }, 0},
           {"the only node", 1, [](NodeId, int) { return true; }, 0},
           {"now and then", 4, [](NodeId node, int turn) { return node == 0 && turn % 5 != 0; }, 0},
           {"one of two", 2, [](NodeId node, int) { return node == 0; }, 1},
           {"a quarter at most", 12, [](NodeId node, int) { return node < 4; }, 3}}) {
    TestCluster cluster(std::vector<TestNode>(c.nodes), MakeFairScheduler(TestPolicy()));
    cluster.Submit({.count = 1000});
    Churn(cluster, 40, c.fails);
    EXPECT_THAT(cluster.engine().runs().health().nodes(), SizeIs(c.set_aside)) << c.name;
  }
}

}  // namespace
}  // namespace armada
