// What an operator asks for: preemption, bulk calls, cordons and retry policies.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/engine/bulk_scope.h"
#include "core/engine/retries.h"
#include "test_cluster.h"

namespace armada {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Numbers = std::vector<JobNumber>;

constexpr const char* kPreempted = "PREEMPTED: CAUSE_PREEMPTED";

// Checks that the state outlasts a crash, and goes on from it.
void Restart(TestCluster& cluster, bool from_snapshot) {
  cluster.Round(false);
  const std::vector<std::string> live = cluster.db().Snapshot();
  std::vector<RunReport> runs;
  for (const auto& [job, run] : cluster.db().runs()) runs.push_back({.run = run.id});
  cluster.Crash(from_snapshot);
  EXPECT_EQ(cluster.db().Snapshot(), live);
  cluster.Connect("boot", runs);
}

std::size_t Preempt(TestCluster& cluster, const Numbers& jobs) {
  return cluster.engine().Preempt(jobs, "admin", "why");
}

logv1::CordonChanged Cordon(std::optional<NodeId> node, bool cordoned = true) {
  logv1::CordonChanged cordon;
  cordon.set_executor("test");
  if (node) cordon.set_node(*node);
  cordon.set_cordoned(cordoned);
  cordon.set_requestor("admin");
  cordon.set_reason(node ? "" : "new disks");
  return cordon;
}

void CreatePolicy(TestCluster& cluster, const std::string& name, std::uint32_t limit) {
  logv1::RetryPolicyUpserted policy;
  policy.set_name(name);
  policy.set_limit(limit);
  policy.set_retry_by_default(true);
  cluster.engine().UpsertRetryPolicy(policy);
}

void Attach(TestCluster& cluster, const std::vector<std::string>& policies) {
  logv1::QueueUpserted queue;
  queue.set_name("q");
  queue.set_priority_factor(2);
  queue.mutable_retry_policies()->Assign(policies.begin(), policies.end());
  cluster.engine().UpsertQueue(queue);
}

int AttemptsOfAFailingJob(TestCluster& cluster) {
  const JobNumber job = cluster.Submit({}).front();
  int attempts = 0;
  for (cluster.Round(false); cluster.db().FindJob(job) != nullptr; cluster.Round(false)) {
    ++attempts;
    cluster.Report({cluster.Exited(job, 1)});
  }
  return attempts;
}

class Requests : public testing::TestWithParam<bool> {};

INSTANTIATE_TEST_SUITE_P(Engine, Requests, testing::Bool(),
                         [](const auto& row) { return row.param ? "FromSnapshot" : "FromLog"; });

TEST_P(Requests, PreemptOnlyRunsOfAPreemptibleClassAndNeverRetryThem) {
  TestCluster cluster({{2}});
  cluster.Submit({});
  cluster.Submit({.count = 2, .priority_class = "low", .retries = 3});
  cluster.Round(false);

  EXPECT_EQ(Preempt(cluster, {1, 2, 2, 3, 99}), 1);
  EXPECT_EQ(Preempt(cluster, {2}), 0);
  EXPECT_THAT(JobsOf(cluster.Round(false), Order::Kind::kStop), ElementsAre(2));
  const RunReport first = cluster.Started(1);
  const RunReport second = cluster.Started(2);
  cluster.Crash(GetParam());
  cluster.Connect("boot", {first, second});

  const std::vector<Order> orders = cluster.Round(false);
  EXPECT_THAT(JobsOf(orders, Order::Kind::kStop), ElementsAre(2));
  EXPECT_THAT(JobsOf(orders, Order::Kind::kStart), IsEmpty()) << "its room is not free yet";
  cluster.Report({cluster.Stopped(2)});
  EXPECT_THAT(JobsOf(cluster.Round(false), Order::Kind::kStart), ElementsAre(3));
  EXPECT_EQ(cluster.EndOf(2), kPreempted);
  EXPECT_THAT(cluster.Leased(), ElementsAre(1, 3));
}

TEST_P(Requests, PreemptAGangWhole) {
  TestCluster cluster({{2}, {2}});
  cluster.Submit({.count = 3, .gang = "g", .cardinality = 3, .priority_class = "low"});
  cluster.Submit({.priority_class = "low"});
  cluster.Round(false);
  cluster.engine().Cancel(Numbers{3}, "admin", "");

  Preempt(cluster, {2});
  Restart(cluster, GetParam());

  EXPECT_THAT(cluster.Settle(), ElementsAre(1, 2, 3));
  EXPECT_EQ(cluster.EndOf(1), kPreempted);
  EXPECT_THAT(cluster.EndOf(3), HasSubstr("CANCELLED"));
  EXPECT_THAT(cluster.Leased(), ElementsAre(4));
}

TEST_P(Requests, ToPreemptAreNotUndoneByALaterCancel) {
  TestCluster cluster({{1}});
  cluster.Submit({.priority_class = "low"});
  cluster.Round(false);

  Preempt(cluster, {1});
  cluster.engine().Cancel(Numbers{1}, "admin", "");
  Restart(cluster, GetParam());

  cluster.Settle();
  EXPECT_EQ(cluster.EndOf(1), kPreempted);
}

TEST_P(Requests, OverruleTheRetryThatFollowsTheSchedulersPreemption) {
  TestCluster cluster({{1}});
  cluster.Submit({.priority_class = "low", .retries = 1});
  cluster.Round(false);
  cluster.Submit({.priority_class = "high"});
  cluster.Round(false);

  EXPECT_EQ(Preempt(cluster, {1, 2}), 2);
  Restart(cluster, GetParam());

  EXPECT_THAT(cluster.Settle(), ElementsAre(1));
  EXPECT_EQ(cluster.EndOf(1), kPreempted);
  EXPECT_EQ(cluster.EndOf(2), kPreempted) << "it was waiting for the room";
  EXPECT_EQ(cluster.db().nodes()[0].stopping[kPodsId], 0);
}

TEST_P(Requests, CordonsOutlastWhatTheExecutorDeclaresAndAreLiftedApart) {
  TestCluster cluster({{1}, {1}});
  cluster.engine().SetCordon(Cordon(std::nullopt));
  cluster.engine().SetCordon(Cordon(0));
  cluster.DeclareNodes({{1}, {1}, {1}});
  cluster.Submit({.count = 3});
  Restart(cluster, GetParam());

  cluster.Round(false);
  EXPECT_THAT(cluster.Leased(), IsEmpty());
  EXPECT_THAT(cluster.engine().WhyWaiting(1),
              HasSubstr("3 nodes are cordoned (by admin: new disks; run `armadactl uncordon "
                        "executor test`)"));

  cluster.engine().SetCordon(Cordon(std::nullopt, false));
  cluster.Round(false);
  EXPECT_THAT(cluster.Leased(), ElementsAre(1, 2));
  EXPECT_THAT(cluster.engine().WhyWaiting(3), HasSubstr("1 is cordoned (by admin"));

  cluster.engine().SetCordon(Cordon(0, false));
  Restart(cluster, GetParam());
  cluster.Round(false);
  EXPECT_THAT(cluster.Leased(), ElementsAre(1, 2, 3));
}

TEST_P(Requests, ADeletedExecutorLosesItsRunsAndIsToldIfItReturns) {
  TestCluster cluster({{1}});
  cluster.Submit({.count = 2});
  cluster.Round(false);
  const RunReport survivor = cluster.Started(1);
  cluster.engine().runs().Disconnect(cluster.session());

  cluster.engine().DeleteExecutor("test");
  cluster.Round(false);
  cluster.Crash(GetParam());
  EXPECT_EQ(cluster.EndOf(1), "FAILED: CAUSE_LOST");
  EXPECT_FALSE(cluster.db().nodes()[0].present);

  cluster.DeclareNodes({{1}});
  cluster.Connect("boot", {survivor});
  const std::vector<Order> orders = cluster.Round(false);
  EXPECT_EQ(orders.front().kind, Order::Kind::kStop);
  EXPECT_EQ(orders.front().run, survivor.run);
  EXPECT_THAT(cluster.Leased(), ElementsAre(2));
}

TEST_P(Requests, ARetryPolicyAppliesUntilItIsDeleted) {
  TestCluster cluster({{1}});
  CreatePolicy(cluster, "first", 2);
  CreatePolicy(cluster, "second", 1);
  Attach(cluster, {"first", "second"});
  Restart(cluster, GetParam());
  EXPECT_EQ(AttemptsOfAFailingJob(cluster), 3);

  cluster.engine().DeleteRetryPolicy("first");
  Restart(cluster, GetParam());

  EXPECT_THAT(cluster.db().FindQueue("q")->settings.retry_policies(), ElementsAre("second"));
  EXPECT_EQ(cluster.db().FindQueue("q")->priority_factor, 2);
  EXPECT_EQ(AttemptsOfAFailingJob(cluster), 2);
}

TEST(RetryPolicies, OfTheConfigurationHideThoseOfTheLog) {
  Policy policy = TestPolicy();
  policy.retries.policies["p"] = {.limit = 1, .retry_by_default = true};
  policy.retries.default_policy = "later";
  TestCluster cluster({{1}}, policy);
  const auto warnings = [&] { return RetryPolicyWarnings(policy.retries, cluster.db()); };
  CreatePolicy(cluster, "p", 4);
  Attach(cluster, {"gone"});
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("defaultPolicyName is 'later'"),
                                      HasSubstr("queue q has the retry policy 'gone'"),
                                      HasSubstr("retry policy p in the configuration hides")));

  Attach(cluster, {"p"});
  EXPECT_EQ(AttemptsOfAFailingJob(cluster), 2);
  cluster.engine().DeleteRetryPolicy("p");
  EXPECT_EQ(AttemptsOfAFailingJob(cluster), 2);

  CreatePolicy(cluster, "later", 3);
  Attach(cluster, {});
  EXPECT_EQ(AttemptsOfAFailingJob(cluster), 4);
  EXPECT_THAT(RetryPolicyNames(policy.retries, cluster.db()), ElementsAre("later", "p"));
  EXPECT_THAT(warnings(), IsEmpty());
}

TEST(BulkScopes, ChooseJobsByEachFilter) {
  TestCluster cluster({{.cpus = 2, .labels = {{"at", "a"}}, .pool = "a"},
                       {.cpus = 1, .labels = {{"at", "b"}}, .pool = "b"}});
  const auto submit = [&](const char* queue, const char* at, const char* priority_class) {
    cluster.Submit({.queue = queue, .selector = {{"at", at}}, .priority_class = priority_class});
    cluster.Round(false);
  };
  submit("q", "a", "");
  submit("other", "a", "armada-resilient");
  submit("q", "b", "armada-resilient");
  submit("q", "a", "");
  submit("other", "b", "");
  cluster.Report({cluster.Started(1)});

  const std::vector<std::pair<BulkScope, Numbers>> cases = {
      {{}, {1, 2, 3}},
      {{.queued = true}, {1, 2, 3, 4, 5}},
      {{.leased = false}, {1}},
      {{.running = false}, {2, 3}},
      {{.queued = true, .leased = false, .running = false}, {4, 5}},
      {{.queued = true, .queues = {"other", "unknown"}}, {2, 5}},
      {{.queued = true, .priority_classes = {"armada-default"}}, {1, 4, 5}},
      {{.queued = true, .pools = {"b"}}, {3, 5}},
      {{.queued = true, .pools = {"unknown"}}, {}},
      {{.executor = "test", .node = "node-0"}, {1, 2}},
      {{.queues = {"q"}, .executor = "test"}, {1, 3}},
      {{.executor = "another"}, {}}};
  for (std::size_t i = 0; i < cases.size(); ++i) {
    EXPECT_EQ(JobsIn(cases[i].first, cluster.db(), cluster.engine().scheduler()), cases[i].second)
        << "case " << i;
  }
}

TEST(BulkScopes, OfAMillionJobsKeepRecordsSmallAndCountTogether) {
  constexpr std::size_t kMostBytes = std::size_t{320} << 10U;
  TestCluster cluster({{1}});
  cluster.SetQueue("q", 1, /*cordoned=*/true);
  cluster.Submit({.count = 1'000'000});
  Engine& engine = cluster.engine();
  engine.TakeOutput();

  const Numbers jobs = JobsIn({.queued = true}, cluster.db(), engine.scheduler());
  EXPECT_EQ(engine.Reprioritize(jobs, 7, "admin"), 1'000'000);
  EXPECT_EQ(engine.Cancel(jobs, "admin", "", /*in_bulk=*/true), 1'000'000);

  EXPECT_TRUE(cluster.db().jobs().empty());
  const std::vector<std::string> records = engine.TakeOutput().records;
  std::size_t ended = 0;
  for (const std::string& bytes : records) {
    logv1::Record record;
    ASSERT_TRUE(record.ParseFromString(bytes));
    EXPECT_LE(bytes.size(), kMostBytes);
    EXPECT_EQ(record.continued(), &bytes != &records.back());
    for (const logv1::Event& event : record.events()) ended += event.jobs_ended().jobs_size();
  }
  EXPECT_EQ(ended, 1'000'000);
}

}  // namespace
}  // namespace armada
