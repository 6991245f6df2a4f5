#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/engine/retries.h"
#include "test_cluster.h"

namespace armada {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Policy WithRetryPolicy(const RetryPolicy& retry) {
  Policy policy = TestPolicy();
  policy.retries.policies["p"] = retry;
  policy.retries.default_policy = "p";
  return policy;
}

// Fails job 1 until it has ended, and returns the order to start each attempt.
std::vector<Order> FailEachAttempt(TestCluster& cluster, v1::Cause cause = v1::CAUSE_EXITED) {
  std::vector<Order> starts;
  while (true) {
    for (const Order& order : cluster.Round(false)) {
      if (order.kind == Order::Kind::kStart && order.job == 1) starts.push_back(order);
    }
    if (cluster.db().FindJob(1) == nullptr) return starts;
    RunReport report = cluster.Exited(1, 1);
    report.outcome->set_cause(cause);
    cluster.Report({report});
  }
}

TEST(Retries, AreCountedAsTheJobAndThePolicySay) {
  struct Case {
    const char* name;
    TestJobs job;
    RetryPolicy policy;
    std::optional<std::uint32_t> most;
    std::size_t attempts;
  };
  const RetryPolicy::Rule retry_errors{.retry = true, .category = "user_error"};
  const RetryPolicy::Rule fail_errors{.retry = false, .category = "user_error"};
  for (const Case& c : std::vector<Case>{
           {"none", {}, {}, {}, 1},
           {"its own", {.retries = 7}, {}, {}, 8},
           {"its own, capped", {.retries = 7}, {}, 2, 3},
           {"switched off", {.retries = 7}, {9, true}, 0, 1},
           {"by default", {}, {2, true}, {}, 3},
           {"five at most", {}, {9, true}, {}, 6},
           {"the first rule", {}, {2, false, {retry_errors, fail_errors}}, {}, 3},
           {"a rule against", {.retries = 7}, {2, true, {fail_errors}}, {}, 1},
           {"another subcategory", {}, {2, false, {{true, "user_error", "typo"}}}, {}, 1},
           {"fail fast", {.fail_fast = true}, {2, true}, {}, 1},
           {"a gang", {.count = 2, .gang = "g", .cardinality = 2}, {2, true}, {}, 1}}) {
    Policy policy = WithRetryPolicy(c.policy);
    policy.retries.most_retries = c.most;
    TestCluster cluster({{2}}, policy);
    cluster.Submit(c.job);
    const std::vector<Order> starts = FailEachAttempt(cluster);
    EXPECT_EQ(starts.size(), c.attempts) << c.name;
    EXPECT_EQ(starts.back().attempt, c.attempts) << c.name;
    EXPECT_THAT(cluster.EndOf(1), HasSubstr("FAILED")) << c.name;
  }
}

TEST(Retries, AreNotUsedUpByPreemption) {
  TestCluster cluster({{1}});
  cluster.Submit({.priority_class = "low", .retries = 1});
  for (JobNumber urgent = 2; urgent < 5; ++urgent) {
    cluster.Round();
    cluster.Submit({});
    ASSERT_THAT(cluster.Settle(), ElementsAre(1));
    cluster.Report({cluster.Exited(urgent)});
  }
  EXPECT_EQ(FailEachAttempt(cluster).size(), 2);
}

TEST(Retries, OfAPolicyFollowPreemptionOnlyIfARuleNamesIt) {
  for (const bool named : {false, true}) {
    TestCluster cluster({{1}}, WithRetryPolicy({3, true, {{true, named ? "preempted" : "oom"}}}));
    cluster.Submit({.priority_class = "low"});
    cluster.Round();
    cluster.Submit({});
    cluster.Settle();
    EXPECT_EQ(cluster.db().IsQueued(1), named);
  }
}

TEST(Retries, KeepTheirCountAcrossARestart) {
  TestCluster cluster({{1}});
  cluster.Submit({.retries = 2});
  cluster.Round();
  cluster.Report({cluster.Exited(1, 1)});
  cluster.Round();
  cluster.Crash(/*from_snapshot=*/true);
  cluster.Connect("boot");
  EXPECT_EQ(FailEachAttempt(cluster).size(), 2);
}

TEST(Retries, AvoidNodesUntilNoneIsLeft) {
  TestCluster cluster(
      {{1}, {1}, {1}},
      WithRetryPolicy(
          {5, false, {{.retry = true, .category = "user_error", .avoid_same_node = true}}}));
  cluster.Submit({});
  std::vector<NodeId> nodes;
  for (const Order& order : FailEachAttempt(cluster)) nodes.push_back(order.node);
  EXPECT_THAT(nodes, ElementsAre(0, 1, 2));
  EXPECT_THAT(cluster.EndOf(1), HasSubstr("not retried, because then no node is left"));
}

TEST(Retries, GrowMemoryUntilItFitsNowhere) {
  TestCluster cluster(
      {{1, 500}},
      WithRetryPolicy({5, false, {{.retry = true, .category = "oom", .memory_factor = 2}}}));
  cluster.Submit({.memory = 100});
  std::vector<double> growth;
  for (const Order& order : FailEachAttempt(cluster, v1::CAUSE_OUT_OF_MEMORY)) {
    growth.push_back(order.memory_growth);
  }
  EXPECT_THAT(growth, ElementsAre(1, 2, 4));
  EXPECT_THAT(cluster.EndOf(1), HasSubstr("requests 800B memory, but the largest node has 500B"));
}

TEST(Categories, ComeFromTheFirstRuleThatAppliesOrFromTheCause) {
  RetrySettings settings;
  settings.categories = {
      {.category = "gpu", .subcategory = "ecc", .container = "trainer", .exit_codes = {74}},
      {.category = "network", .message = [](std::string_view text) { return text == "refused"; }},
      {.category = "odd", .exit_codes = {1, 74, 137}, .other_exit_codes = true}};
  struct Case {
    v1::Cause cause;
    const char* container;
    int exit_code;
    const char* message;
    const char* want;
  };
  for (const Case& c : std::vector<Case>{
           {v1::CAUSE_EXITED, "trainer", 74, "refused", "gpu/ecc"},
           {v1::CAUSE_EXITED, "other", 74, "refused", "network/"},
           {v1::CAUSE_EXITED, "other", 74, "", "user_error/"},
           {v1::CAUSE_EXITED, "other", 2, "", "odd/"},
           {v1::CAUSE_OUT_OF_MEMORY, "other", 137, "", "oom/"},
           {v1::CAUSE_DEADLINE_EXCEEDED, "other", 137, "", "internal/active-deadline"},
           {v1::CAUSE_LOST, "", 0, "", "internal/lease-expired"},
           {v1::CAUSE_PREEMPTED, "trainer", 74, "", "preempted/"}}) {
    v1::Outcome outcome;
    outcome.set_cause(c.cause);
    v1::ContainerOutcome& container = *outcome.add_containers();
    container.set_name(c.container);
    container.set_exit_code(c.exit_code);
    container.set_message(c.message);
    Categorize(settings, outcome);
    EXPECT_EQ(outcome.category() + '/' + outcome.subcategory(), c.want);
  }
}

}  // namespace
}  // namespace armada
