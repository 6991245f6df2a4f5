#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/scheduler/matching.h"
#include "test_cluster.h"

namespace armada {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct ShareCase {
  std::string name;
  TestNode node;
  std::map<std::string, double> priority_factors;
  std::vector<TestJobs> jobs;
  std::map<std::string, int> want;
};

std::vector<ShareCase> ShareCases() {
  return {
      {"EqualQueuesSplitEvenly", {8}, {}, {{9, "a"}, {9, "b"}}, {{"a", 4}, {"b", 4}}},
      {"FactorDividesShare", {8}, {{"b", 3}}, {{9, "a"}, {9, "b"}}, {{"a", 6}, {"b", 2}}},
      {"UnusedShareIsLent", {8}, {}, {{1, "a"}, {9, "b"}}, {{"a", 1}, {"b", 7}}},
      {"TieGoesToFirstName", {1}, {}, {{1, "b"}, {1, "a"}}, {{"a", 1}}},
      // Ghodsi et al., "Dominant Resource Fairness" (2011), section 4.1.
      {"DominantSharesAreEqual",
       {9, 18},
       {},
       {{9, "a", 1, 4}, {9, "b", 3, 1}},
       {{"a", 3}, {"b", 2}}},
      {"MemoryAloneCanBeFull", {8, 4}, {}, {{9, "a", 1, 2}}, {{"a", 2}}},
      {"JobsWithoutCpuRunOnAFullNode",
       {1, 4},
       {},
       {{2, "a"}, {9, "b", 0, 2}},
       {{"a", 1}, {"b", 2}}},
  };
}

class FairShare : public testing::TestWithParam<ShareCase> {};

TEST_P(FairShare, DividesOneNode) {
  TestCluster cluster({GetParam().node});
  for (const auto& [queue, factor] : GetParam().priority_factors) cluster.SetQueue(queue, factor);
  for (const TestJobs& jobs : GetParam().jobs) cluster.Submit(jobs);
  cluster.Round();
  EXPECT_EQ(cluster.LeasedByQueue(), GetParam().want);
}

INSTANTIATE_TEST_SUITE_P(Scheduler, FairShare, testing::ValuesIn(ShareCases()),
                         [](const auto& row) { return row.param.name; });

TEST(Scheduler, FreedRoomGoesToTheQueueBelowItsShare) {
  TestCluster cluster({{2}});
  cluster.Submit({9, "a"});
  cluster.Round();
  cluster.Submit({9, "b"});
  cluster.Report({cluster.Exited(1)});
  cluster.Round();
  EXPECT_EQ(cluster.LeasedByQueue(), (std::map<std::string, int>{{"a", 1}, {"b", 1}}));
}

TEST(Scheduler, OrdersAQueueByPriorityThenAgeAcrossShapes) {
  TestCluster cluster({{9, 9}});
  cluster.Submit({.memory = 1, .priority = 5});
  cluster.Submit({.memory = 2, .priority = 1});
  cluster.Submit({.memory = 1, .priority = 1});
  cluster.Submit({.memory = 2, .priority = 7});
  cluster.Submit({.memory = 3, .priority = 9});
  cluster.engine().Reprioritize(std::vector<JobNumber>{5}, 0, "user");
  EXPECT_THAT(JobsOf(cluster.Round(), Order::Kind::kStart), ElementsAre(5, 2, 3, 1, 4));
}

TEST(Scheduler, AHeadThatCannotRunBlocksNobody) {
  TestCluster cluster({{2}});
  cluster.Submit({});
  cluster.Round();
  cluster.Submit({.cpus = 2});
  cluster.Submit({});
  cluster.Round();
  EXPECT_THAT(cluster.Leased(), ElementsAre(1, 3));
  EXPECT_EQ(cluster.engine().WhyWaiting(2),
            "needs 2 cpu; 1 node lacks cpu (0 cpu free); it is first in queue q");
}

TEST(Scheduler, ACordonedQueueWaits) {
  TestCluster cluster({{1}});
  cluster.SetQueue("q", 1, /*cordoned=*/true);
  cluster.Submit({});
  EXPECT_THAT(cluster.Round(), IsEmpty());
  EXPECT_THAT(cluster.engine().WhyWaiting(1), HasSubstr("queue q is cordoned"));
  cluster.SetQueue("q", 1);
  EXPECT_THAT(JobsOf(cluster.Round(), Order::Kind::kStart), ElementsAre(1));
}

TEST(Scheduler, PacksTheFullestNode) {
  TestCluster cluster({{8}, {2}, {4}, {.cpus = 1, .others = {{"nvidia.com/gpu", 1}}}});
  for (const int cpus : {1, 3, 1, 1, 1}) cluster.Submit({.cpus = cpus});
  cluster.Round();
  std::vector<NodeId> nodes;
  for (const JobNumber job : cluster.Leased()) nodes.push_back(cluster.db().runs().at(job).node);
  EXPECT_THAT(nodes, ElementsAre(1, 2, 1, 2, 0));
}

TEST(Scheduler, ANodeHoldsNoMoreJobsThanItsPods) {
  TestCluster cluster({{.cpus = 8, .others = {{"pods", 3}}}});
  cluster.Submit({9});
  cluster.Round();
  EXPECT_THAT(cluster.Leased(), ElementsAre(1, 2, 3));
  EXPECT_THAT(cluster.engine().WhyWaiting(4), HasSubstr("1 node lacks pods"));
}

TEST(Scheduler, SaysHowEachNodeStands) {
  TestCluster cluster({{8},
                       {8},
                       {4},
                       {.cpus = 8, .taint = "gpu"},
                       {.cpus = 8, .taint = "gpu"},
                       {.cpus = 8, .cordoned = true}});
  cluster.Submit({.count = 2, .cpus = 6});
  cluster.Submit({.cpus = 8});
  cluster.Round();
  EXPECT_EQ(cluster.engine().WhyWaiting(3),
            "needs 8 cpu; 3 nodes lack cpu (at most 4 cpu free), 2 have taint gpu, 1 is cordoned; "
            "it is first in queue q");
}

TEST(Scheduler, AJobIsNoDemandOnAPoolThatLacksWhatItRequests) {
  TestCluster cluster(
      {{.cpus = 4, .pool = "cpu"}, {.cpus = 1, .others = {{"fpga", 1}}, .pool = "fpga"}});
  cluster.Submit({.count = 9, .others = {{"fpga", 1}}});
  const auto shares = cluster.engine().scheduler().Shares(cluster.engine().runs().view());
  ASSERT_EQ(shares.size(), 1);
  EXPECT_EQ(cluster.db().pools()[shares[0].pool].name, "fpga");
}

TEST(Limits, AFloatingResourceIsSharedByThePool) {
  Policy policy;
  policy.floating["licence"]["default"] = 3;
  TestCluster cluster({{4}, {4}}, policy);
  cluster.Submit({.count = 2, .others = {{"licence", 2}}});
  cluster.Submit({.others = {{"licence", 4}}});
  cluster.Round();
  EXPECT_THAT(cluster.Leased(), ElementsAre(1));
  EXPECT_THAT(cluster.engine().WhyWaiting(2), HasSubstr("has 1 licence free of 3 licence"));
  EXPECT_THAT(cluster.EndOf(3), HasSubstr("requests 4 licence, but pool default has 3 licence"));
}

TEST(Limits, TheQueuesOwnReplacesThatOfTheClass) {
  Policy policy;
  policy.classes["armada-default"].limit_per_queue["cpu"] = 0.2;
  TestCluster cluster({{10}}, policy);
  logv1::QueueUpserted queue;
  queue.set_name("b");
  queue.set_priority_factor(1);
  logv1::QueueUpserted::Limit& limit = *queue.add_limits();
  limit.set_priority_class("armada-default");
  limit.set_resource("cpu");
  limit.set_fraction(0.7);
  cluster.engine().UpsertQueue(queue);
  cluster.Submit({9, "a"});
  cluster.Submit({9, "b"});
  cluster.Submit({1, "a", 3});
  cluster.Round();
  EXPECT_EQ(cluster.LeasedByQueue(), (std::map<std::string, int>{{"a", 2}, {"b", 7}}));
  EXPECT_THAT(cluster.engine().WhyWaiting(3), HasSubstr("holds 2 cpu of its limit of 2 cpu"));
  EXPECT_THAT(cluster.EndOf(19), HasSubstr("queue a may hold at most 2 cpu"));
}

TEST(Limits, ARateLimitAsksForARoundWhenItHasAToken) {
  Policy policy;
  policy.rate = {.per_second = 2, .burst = 3};
  TestCluster cluster({{9}}, policy);
  cluster.Submit({9});
  cluster.Round();
  EXPECT_EQ(cluster.Leased().size(), 3);
  EXPECT_THAT(cluster.engine().WhyWaiting(4), HasSubstr("rate limit of 2 a second"));
  ASSERT_EQ(cluster.engine().runs().NextRoundDelay(), std::chrono::milliseconds(500));
  cluster.Pass(std::chrono::milliseconds(500));
  cluster.Round();
  EXPECT_EQ(cluster.Leased().size(), 4);
}

TEST(Gangs, WaitForEveryMember) {
  TestCluster cluster({{4}});
  cluster.Submit({.count = 2, .gang = "g", .cardinality = 3});
  EXPECT_THAT(cluster.Round(), IsEmpty());
  EXPECT_THAT(cluster.engine().WhyWaiting(1), HasSubstr("gang g has 2 of 3 members"));
  cluster.Submit({.gang = "g", .cardinality = 3});
  cluster.Round();
  EXPECT_THAT(cluster.Leased(), ElementsAre(1, 2, 3));
}

TEST(Gangs, NeverEachHoldHalf) {
  TestCluster cluster({{4}});
  cluster.Submit({.count = 3, .queue = "a", .gang = "g", .cardinality = 3});
  cluster.Submit({.count = 3, .queue = "b", .gang = "g", .cardinality = 3});
  cluster.Round();
  cluster.Report({cluster.Exited(1)});
  cluster.Round();
  EXPECT_THAT(cluster.Leased(), ElementsAre(2, 3));
  cluster.Report({cluster.Exited(2)});
  cluster.Round();
  EXPECT_THAT(cluster.Leased(), ElementsAre(3, 4, 5, 6));
}

TEST(Gangs, ShareAValueOfTheirLabel) {
  TestCluster cluster({{1, 0, {{"rack", "a"}}}, {1, 0, {{"rack", "b"}}}, {1, 0, {{"rack", "b"}}}});
  cluster.Submit({.count = 2, .gang = "g", .cardinality = 2, .uniformity = "rack"});
  cluster.Round();
  EXPECT_EQ(cluster.db().runs().at(1).node, 1);
  EXPECT_EQ(cluster.db().runs().at(2).node, 2);
}

TEST(Gangs, AnIdIsFreeAgainOnceItsGangIsComplete) {
  TestCluster cluster({{2}});
  cluster.Submit({.count = 4, .gang = "g", .cardinality = 2});
  cluster.Round();
  EXPECT_THAT(cluster.Leased(), ElementsAre(1, 2));
  cluster.Report({cluster.Exited(1), cluster.Exited(2)});
  cluster.Round();
  EXPECT_THAT(cluster.Leased(), ElementsAre(3, 4));
}

TEST(Gangs, AMemberThatDisagreesIsRejectedAlone) {
  TestCluster cluster({{4}});
  cluster.Submit({.gang = "g", .cardinality = 2});
  cluster.Submit({.gang = "g", .cardinality = 3});
  cluster.Round();
  EXPECT_EQ(cluster.EndOf(1), "");
  EXPECT_THAT(cluster.EndOf(2), HasSubstr("REJECTED: gang g already has members with another"));
}

TEST(Gangs, EndWhenAWaitingMemberIsCancelled) {
  TestCluster cluster({{2}});
  cluster.Submit({.count = 2, .gang = "g", .cardinality = 2});
  cluster.engine().Cancel(std::vector<JobNumber>{1}, "user", "");
  cluster.Round();
  EXPECT_EQ(cluster.EndOf(1), "CANCELLED");
  EXPECT_THAT(cluster.EndOf(2), HasSubstr("of its gang g was cancelled"));
}

TEST(Admission, RejectsWhatCouldNeverRun) {
  const std::vector<std::pair<TestJobs, const char*>> cases = {
      {{.cpus = 3}, "requests 3 cpu, but the largest node has 2 cpu"},
      {{.memory = 1}, "requests 1B memory, but no node has any"},
      {{.selector = {{"disk", "ssd"}}}, "no node matches the job's nodeSelector disk=ssd"},
      {{.priority_class = "urgent"}, "'urgent' is not a priority class; write one of armada-"},
      {{.others = {{"fpga", 1}}}, "requests 1 fpga, but no node has any"},
      {{.count = 4, .gang = "g", .cardinality = 9}, "request 4 cpu together, but all nodes have 3"},
      {{.count = 2, .gang = "g", .cardinality = 2, .uniformity = "rack"}, "the label rack"},
  };
  for (const auto& [jobs, reason] : cases) {
    TestCluster cluster({{2}, {1}});
    cluster.Submit(jobs);
    EXPECT_THAT(cluster.Round(), IsEmpty());
    EXPECT_THAT(cluster.EndOf(1), AllOf(HasSubstr("REJECTED"), HasSubstr(reason)));
    EXPECT_THAT(cluster.db().jobs(), IsEmpty());
  }
}

TEST(Admission, ASmallerNodeRejectsQueuedJobsAndKeepsRunningOnes) {
  TestCluster cluster({{4}});
  cluster.Submit({.count = 2, .cpus = 4});
  cluster.Submit({});
  cluster.Round();
  cluster.DeclareNodes({{2}});
  EXPECT_THAT(cluster.engine().WhyWaiting(2), HasSubstr("the largest node has 2 cpu"));
  cluster.engine().RejectWhatCannotFit();
  cluster.Round();
  EXPECT_THAT(cluster.Leased(), ElementsAre(1));
  EXPECT_THAT(cluster.EndOf(2), HasSubstr("REJECTED"));
  EXPECT_EQ(cluster.EndOf(3), "");
}

TEST(Affinity, FollowsKubernetes) {
  using Requirement = logv1::Shape::Requirement;
  struct Case {
    const char* label;
    Requirement::Operator op;
    const char* value;
    bool matches;
  };
  logv1::Node node;
  node.set_name("n1");
  node.add_labels()->set_key("cores");
  node.mutable_labels(0)->set_value("8");
  for (const Case& c : std::vector<Case>{{"cores", Requirement::IN, "8", true},
                                         {"cores", Requirement::NOT_IN, "8", false},
                                         {"other", Requirement::NOT_IN, "8", true},
                                         {"cores", Requirement::EXISTS, "", true},
                                         {"cores", Requirement::DOES_NOT_EXIST, "", false},
                                         {"cores", Requirement::GREATER_THAN, "8", false},
                                         {"cores", Requirement::LESS_THAN, "16", true},
                                         {"other", Requirement::LESS_THAN, "16", false},
                                         {"", Requirement::IN, "n1", true}}) {
    logv1::Shape shape;
    shape.add_node_affinity();  // An empty term holds for no node.
    Requirement& requirement = *shape.add_node_affinity()->add_requirements();
    requirement.set_label(c.label);
    requirement.set_op(c.op);
    requirement.add_values(c.value);
    EXPECT_EQ(Matches(shape, node), c.matches) << requirement.ShortDebugString();
  }
}

}  // namespace
}  // namespace armada
