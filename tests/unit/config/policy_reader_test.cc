#include "core/config/policy_reader.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace armada {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Key;
using testing::Pair;
using testing::StartsWith;

struct Reading {
  Policy policy;
  std::string error;
  std::vector<std::string> warnings;
};

Reading Read(std::string_view text, bool strict = true) {
  Diagnostics diagnostics("f.yaml", strict);
  const StatusOr<Policy> policy =
      ReadPolicy(*ParseYaml(text, "f.yaml").value(), "scheduling", diagnostics);
  return {policy.value_or(Policy()), std::string(Message(policy.status())), diagnostics.Warnings()};
}

Policy Sound(std::string_view text) {
  const Reading reading = Read(text);
  EXPECT_EQ(reading.error, "");
  EXPECT_THAT(reading.warnings, IsEmpty());
  return reading.policy;
}

TEST(PolicyReader, NothingGivesTheDefaults) {
  const Policy policy = Sound("");

  EXPECT_THAT(policy.classes, ElementsAre(Key("armada-default"), Key("armada-preemptible"),
                                          Key("armada-resilient")));
  EXPECT_EQ(policy.packing_resources, Policy().packing_resources);
  EXPECT_EQ(policy.rate.per_second, Setting::kInfinity);
  EXPECT_EQ(policy.rate.burst, Setting::kInfinity);
  EXPECT_TRUE(policy.reservation.enabled);
  EXPECT_EQ(policy.retries.most_retries, std::nullopt);
  EXPECT_EQ(policy.retries.default_category, "user_error");
}

TEST(PolicyReader, ClassesAreAddedAndBuiltInOnesKeepWhatIsNotStated) {
  const Policy policy = Sound(R"(
defaultPriorityClassName: urgent
priorityClasses:
  urgent: {priority: 2000}
  armada-preemptible:
    maximumResourceFractionPerQueue: {cpu: 0.5, memory: .inf}
    maximumResourceFractionPerQueueByPool: {gpu: {cpu: 0}}
)");

  EXPECT_EQ(policy.classes.size(), 4);
  EXPECT_EQ(policy.default_class, "urgent");
  EXPECT_EQ(policy.classes.at("urgent").priority, 2000);
  const PriorityClass& spare = policy.classes.at("armada-preemptible");
  EXPECT_TRUE(spare.preemptible);
  EXPECT_EQ(spare.limit_per_queue, (Fractions{{"cpu", 0.5}, {"memory", 1}}));
  EXPECT_THAT(spare.limit_per_queue_by_pool, ElementsAre(Pair("gpu", Fractions{{"cpu", 0}})));
}

TEST(PolicyReader, NodeTypesBecomeTolerations) {
  const Policy policy = Sound(R"(
priorityClasses:
  armada-preemptible:
    awayNodeTypes: [{priority: 7, wellKnownNodeTypeName: gpu, nodeTypes: [{name: large}]}]
wellKnownNodeTypes:
  - {name: gpu, taints: [{key: gpu, value: "*", effect: NoExecute}]}
  - {name: large, taints: [{key: size, value: large}]}
)");

  const PriorityClass::Away& away = policy.classes.at("armada-preemptible").away.at(0);
  EXPECT_EQ(away.priority, 7);
  ASSERT_EQ(away.tolerations.size(), 2);
  EXPECT_EQ(away.tolerations[0].ShortDebugString(),
            R"(key: "gpu" any_value: true effect: "NoExecute")");
  EXPECT_EQ(away.tolerations[1].ShortDebugString(),
            R"(key: "size" value: "large" effect: "NoSchedule")");
}

TEST(PolicyReader, PoolsKeepTheirOrderAndTheirOwnSettings) {
  const Policy policy = Sound(R"(
protectedFractionOfFairShare: 2
pools:
  - {name: z, awayPools: [a, {name: b}]}
  - {name: a, protectedFractionOfFairShare: 0}
maximumResourceFractionToSchedule: {cpu: 0.1}
maximumResourceFractionToScheduleByPool: {a: {cpu: 0.2}, b: {cpu: 0.3}}
floatingResources: [{name: licence, pools: [{name: a, quantity: 2k}]}]
)");

  ASSERT_EQ(policy.pools.size(), 3);
  EXPECT_THAT(policy.pools[0].away_pools, ElementsAre("a", "b"));
  EXPECT_EQ(policy.pools[0].protected_fraction, std::nullopt);
  EXPECT_EQ(policy.pools[0].most_per_round, std::nullopt);
  EXPECT_EQ(policy.pools[1].protected_fraction, 0);
  EXPECT_EQ(policy.pools[1].most_per_round, (Fractions{{"cpu", 0.2}}));
  EXPECT_EQ(policy.pools[2].name, "b");
  EXPECT_EQ(policy.protected_fraction, 2);
  EXPECT_EQ(policy.most_per_round, (Fractions{{"cpu", 0.1}}));
  EXPECT_EQ(policy.floating.at("licence").at("a"), 2000);
}

TEST(PolicyReader, ResourceListsAndReservation) {
  const Policy policy = Sound(R"(
dominantResourceFairnessResourcesToConsider: [memory]
indexedResources: [{name: memory}, cpu]
respectNodePodLimits: false
reservation: {enabled: false, after: 0s, hold: 1h}
)");

  EXPECT_THAT(policy.fairness_resources, ElementsAre("memory"));
  EXPECT_THAT(policy.packing_resources, ElementsAre("memory", "cpu"));
  EXPECT_FALSE(policy.respect_pod_limits);
  EXPECT_FALSE(policy.reservation.enabled);
  EXPECT_EQ(policy.reservation.after, Duration::zero());
  EXPECT_EQ(policy.reservation.hold, std::chrono::hours(1));
}

TEST(PolicyReader, ARateAloneGetsABurstAndTheLargestIntegerIsNoLimit) {
  const Policy policy = Sound(R"(
maximumSchedulingRate: 0.5
maximumPerQueueSchedulingRate: "+Inf"
maximumPerQueueSchedulingBurst: 9223372036854775807
)");

  EXPECT_EQ(policy.rate.per_second, 0.5);
  EXPECT_EQ(policy.rate.burst, 1000);
  EXPECT_EQ(policy.rate_per_queue.per_second, Setting::kInfinity);
  EXPECT_EQ(policy.rate_per_queue.burst, Setting::kInfinity);
}

TEST(PolicyReader, RetryPolicies) {
  const Policy policy = Sound(R"(
retryPolicy: {enabled: false, globalMaxRetries: 0, defaultPolicyName: p}
retryPolicies:
  - name: p
    retryLimit: 3
    defaultAction: Retry
    rules:
      - {action: Fail, onCategory: internal, onSubcategory: active-deadline}
      - action: Retry
        onCategory: oom
        mutate: {affinity: {avoidSameNode: true}, resources: {memory: {factor: 1.5}}}
      - {action: Retry, onCategory: user_error, mutate: {resources: {memory: {static: 1Ki}}}}
)");

  EXPECT_FALSE(policy.retries.policies_enabled);
  EXPECT_EQ(policy.retries.most_retries, 0);
  EXPECT_EQ(policy.retries.default_policy, "p");
  const RetryPolicy& p = policy.retries.policies.at("p");
  EXPECT_EQ(p.limit, 3);
  EXPECT_TRUE(p.retry_by_default);
  ASSERT_EQ(p.rules.size(), 3);
  EXPECT_FALSE(p.rules[0].retry);
  EXPECT_EQ(p.rules[0].subcategory, "active-deadline");
  EXPECT_TRUE(p.rules[1].retry && p.rules[1].avoid_same_node);
  EXPECT_EQ(p.rules[1].memory_factor, 1.5);
  EXPECT_EQ(p.rules[2].memory_added, 1024);
}

TEST(PolicyReader, ErrorCategories) {
  const Policy policy = Sound(R"(
errorCategories:
  defaultCategory: other
  categories:
    - name: disk
      rules:
        - {containerName: main, onExitCodes: {operator: NotIn, values: [1, 2]}, subcategory: odd}
        - onTerminationMessage: {pattern: "(?i)no space"}
    - {name: slow, rules: [{onConditions: [DeadlineExceeded, Evicted]}]}
    - {name: image, rules: [{containerName: main, onPodError: {pattern: pull}}]}
)");

  EXPECT_EQ(policy.retries.default_category, "other");
  const std::vector<CategoryRule>& rules = policy.retries.categories;
  ASSERT_EQ(rules.size(), 4);
  EXPECT_EQ(rules[0].container, "main");
  EXPECT_EQ(rules[0].subcategory, "odd");
  EXPECT_TRUE(rules[0].other_exit_codes);
  EXPECT_THAT(rules[0].exit_codes, ElementsAre(1, 2));
  EXPECT_TRUE(rules[1].message("write: No space left"));
  EXPECT_FALSE(rules[1].message("no room"));
  EXPECT_EQ(rules[2].category, "slow");
  EXPECT_THAT(rules[2].causes, ElementsAre(v1::CAUSE_DEADLINE_EXCEEDED, v1::CAUSE_EVICTED));
  EXPECT_TRUE(rules[3].message("cannot pull the image"));
  EXPECT_EQ(rules[3].container, "");
}

TEST(PolicyReader, DisabledCategoriesAreLeftOut) {
  const Policy policy = Sound(
      "errorCategories: {enabled: no, categories: [{name: a, rules: [onConditions: "
      "[OOMKilled]]}]}");

  EXPECT_THAT(policy.retries.categories, IsEmpty());
}

TEST(PolicyReader, ARuleOnPodEventsIsSkippedAndNotWidened) {
  const Reading reading = Read(R"(errorCategories:
  categories: [{name: a, rules: [{onConditions: [Evicted], onPodEvents: {regexp: x}}]}])");

  EXPECT_EQ(reading.error, "");
  EXPECT_THAT(reading.policy.retries.categories, IsEmpty());
  EXPECT_THAT(reading.warnings, ElementsAre(HasSubstr("the rule is skipped")));
}

TEST(PolicyReader, ARetryRuleForNoKnownCategoryGetsAWarning) {
  const Reading reading =
      Read("retryPolicies: [{name: p, retryLimit: 1, rules: [{action: Retry, onCategory: omm}]}]");

  EXPECT_EQ(reading.error, "");
  EXPECT_THAT(reading.warnings, ElementsAre(AllOf(HasSubstr("'omm'"), HasSubstr("oom"))));
}

TEST(PolicyReader, ArmadasOwnTuningLoadsWithWarnings) {
  const Reading reading = Read(R"(maxQueueLookback: 5
executorTimeout: 1m
pools: [{name: a, shortJobPenaltyCutoff: 1m}]
indexedResources: [{name: cpu, resolution: 1}, {name: memory, resolution: 1Mi}]
)");

  EXPECT_EQ(reading.error, "");
  EXPECT_THAT(reading.warnings, ElementsAre(HasSubstr("maxQueueLookback, executorTimeout"),
                                            HasSubstr("shortJobPenaltyCutoff"),
                                            HasSubstr("resolution (and 1 more like it)")));
}

TEST(PolicyReader, AKeyThatNobodyKnowsIsAFaultOnlyWhenStrict) {
  EXPECT_EQ(Read("pool: []").error,
            "f.yaml:1: scheduling.pool: unknown key; did you mean 'pools'?");
  EXPECT_EQ(Read("pool: []", /*strict=*/false).error, "");
}

struct RefusalCase {
  std::string name;
  std::string text;
  std::string want;
};

std::string WithRetryRule(std::string_view rule) {
  return fmt::format("retryPolicies: [{{name: p, retryLimit: 1, rules: [{{{}}}]}}]", rule);
}

std::string WithMemoryGrowth(std::string_view growth) {
  return WithRetryRule(fmt::format(
      "action: Retry, onCategory: oom, mutate: {{resources: {{memory: {{{}}}}}}}", growth));
}

std::string WithCategoryRule(std::string_view rule) {
  return fmt::format("errorCategories: {{categories: [{{name: c, rules: [{{{}}}]}}]}}", rule);
}

std::vector<RefusalCase> RefusalCases() {
  return {
      {"UnknownDefaultClass", "defaultPriorityClassName: armada-defualt",
       "there is no priority class 'armada-defualt'; did you mean 'armada-default'?"},
      {"NegativePriority", "priorityClasses: {a: {priority: -1}}", "a.priority: found '-1'"},
      {"PercentForFraction", "maximumResourceFractionToSchedule: {cpu: 50}", "more than the whole"},
      {"NegativeFraction", "protectedFractionOfFairShare: -1", "write a number, 0 or more"},
      {"UnknownNodeType", "priorityClasses: {a: {awayNodeTypes: [{wellKnownNodeTypeName: t}]}}",
       "there is no well-known node type 't'; define it first"},
      {"AwayToNowhere", "priorityClasses: {a: {awayNodeTypes: [{priority: 1}]}}", "names no node"},
      {"AwayButNotPreemptible",
       "{wellKnownNodeTypes: [{name: t}], priorityClasses: {a: {awayNodeTypes: [{nodeTypes: "
       "[t]}]}}}",
       "add `preemptible: true`"},
      {"NodeTypeTwice", "wellKnownNodeTypes: [{name: t}, {name: t}]", "'t' is listed twice"},
      {"UnknownEffect", "wellKnownNodeTypes: [{name: t, taints: [{key: k, effect: Never}]}]",
       "write one of NoSchedule, PreferNoSchedule, NoExecute"},
      {"PoolTwice", "pools: [{name: a}, {name: a}]", "pools[1].name: 'a' is listed twice"},
      {"AwayFromItself", "pools: [{name: a, awayPools: [a]}]", "away from itself"},
      {"FloatingCpu", "floatingResources: [{name: cpu, pools: []}]", "cpu belongs to nodes"},
      {"FloatingWithoutQuantity", "floatingResources: [{name: l, pools: [{name: a}]}]",
       "'quantity' is missing"},
      {"NoFairnessResource", "dominantResourceFairnessResourcesToConsider: []",
       "the list is empty"},
      {"ZeroRate", "maximumSchedulingRate: 0", "no job would start"},
      {"ZeroBurst", "maximumPerQueueSchedulingBurst: 0", "write a number, 1 or more"},
      {"ZeroHold", "reservation: {hold: 0s}", "nothing would be held"},
      {"BadDuration", "reservation: {after: soon}", "reservation.after: "},
      {"RetryPolicyTwice", "retryPolicies: [{name: p, retryLimit: 1}, {name: p, retryLimit: 2}]",
       "'p' is listed twice"},
      {"NoRetryLimit", "retryPolicies: [{name: p}]", "'retryLimit' is missing"},
      {"UnknownAction", WithRetryRule("action: Again, onCategory: oom"), "one of Retry, Fail"},
      {"RuleWithoutCategory", WithRetryRule("action: Retry"), "'onCategory' is missing"},
      {"MemoryGrowsTwoWays", WithMemoryGrowth("factor: 2, static: 1Gi"), "either factor or static"},
      {"MemoryDoesNotGrow", WithMemoryGrowth("factor: 1"), "would not grow"},
      {"CategoryWithoutRules", "errorCategories: {categories: [{name: c}]}", "has no rules"},
      {"RuleTestsNothing", WithCategoryRule("containerName: main"), "tests nothing"},
      {"NoExitCodes", WithCategoryRule("onExitCodes: {operator: In}"), "no exit codes"},
      {"BadPattern", WithCategoryRule("onTerminationMessage: {pattern: '('}"), "RE2's syntax"},
  };
}

class Refusal : public testing::TestWithParam<RefusalCase> {};

TEST_P(Refusal, NamesTheLineEvenWhenLenient) {
  const Reading reading = Read("# A comment.\n" + GetParam().text, /*strict=*/false);

  EXPECT_THAT(reading.error,
              AllOf(StartsWith("f.yaml:2: scheduling."), HasSubstr(GetParam().want)));
}

INSTANTIATE_TEST_SUITE_P(PolicyReader, Refusal, testing::ValuesIn(RefusalCases()),
                         [](const auto& row) { return row.param.name; });

}  // namespace
}  // namespace armada
