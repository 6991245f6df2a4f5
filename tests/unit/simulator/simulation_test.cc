#include "core/simulator/simulation.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/simulator/export.h"
#include "support.h"

namespace armada {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

constexpr const char* kPreemptible = "priorityClassName: armada-preemptible";

Scenario ScenarioOf(const std::string& clusters, const std::string& queues,
                    const std::string& config = "{}") {
  return {.clusters = ReadText(clusters, ReadClusters).value(),
          .workload = ReadText("queues:\n" + queues, ReadWorkload).value(),
          .policy = ReadText(config, ReadSimulatedPolicy).value()};
}

struct MakespanCase {
  std::string name;
  std::string clusters;
  std::string templates;
  Duration want;
  std::string config = "{}";
};

std::vector<MakespanCase> MakespanCases() {
  return {
      {"AJobStartsAtOnce", Nodes(1, 1), Jobs(1, 1, "7s"), 7s},
      {"TheNextWaitsForACycle", Nodes(1, 1), Jobs(2, 1, "7s"), 17s},
      {"AnEndAfterTwoPeriodsPrecedesItsCycle", Nodes(1, 1), Jobs(2, 1, "20s"), 40s},
      {"AnEndAfterOnePeriodFollowsItsCycle", Nodes(1, 1), Jobs(2, 1, "10s"), 30s},
      {"JobsMayTakeNoTime", Nodes(1, 1), Jobs(3, 1, "0s"), 20s},
      {"ASubmitPrecedesItsCycle", Nodes(1, 1), Jobs(1, 1, "1s", "earliestSubmitTime: 10s"), 11s},
      {"APendingJobHoldsItsRoom", Nodes(1, 1, "pendingDelayDistribution: {minimum: 8s}"),
       Jobs(2, 1, "7s"), 35s},
      {"RepeatsComeAPeriodApart", Nodes(1, 9),
       Jobs(1, 1, "5s", "repeat: {numTimes: 3, period: 1h}"), 2h + 5s},
      {"ADependentWaitsForAllJobs", Nodes(1, 9),
       Jobs(1, 1, "5s", "id: x") + Jobs(1, 1, "25s", "id: y") +
           Jobs(1, 1, "1s", "dependencies: [x, y], earliestSubmitTimeFromDependencyCompletion: 1m"),
       91s},
      {"AnEmptyTemplateHoldsNothingUp", Nodes(1, 1),
       Jobs(0, 1, "1h", "id: x") + Jobs(1, 1, "1s", "dependencies: [x]"), 11s},
      {"GangsStartWhole", Nodes(3, 1), Jobs(6, 1, "15s", "gangCardinality: 2"), 55s},
      {"AGangMaySpanSubmits", Nodes(1, 12'000), Jobs(12'000, 1, "5s", "gangCardinality: 6000"), 5s},
      {"ARoundIsLimited", Nodes(1, 4), Jobs(4, 1, "1h"), 1h + 10s,
       "maximumResourceFractionToSchedule: {cpu: 0.49}"},
      {"TokensComeInVirtualTime", Nodes(1, 4), Jobs(2, 1, "1h"), 1h + 70s,
       "{maximumSchedulingRate: 0.016, maximumSchedulingBurst: 1}"},
  };
}

class Makespan : public testing::TestWithParam<MakespanCase> {};

TEST_P(Makespan, IsAsWorkedOut) {
  const MakespanCase& c = GetParam();
  const StatusOr<Results> results =
      Simulate(ScenarioOf(c.clusters, QueueOf("a", c.templates), c.config));
  ASSERT_TRUE(results.ok()) << results.status();
  EXPECT_EQ(results->makespan.count(), c.want.count());
  EXPECT_EQ(results->finished, results->jobs);
}

INSTANTIATE_TEST_SUITE_P(Simulation, Makespan, testing::ValuesIn(MakespanCases()),
                         [](const auto& row) { return row.param.name; });

TEST(Simulation, SumsUpWaitsAndUtilisation) {
  const Results results =
      Simulate(ScenarioOf(Nodes(1, 4), QueueOf("a", Jobs(10, 3, "1m")))).value();
  const Waits& waits = results.queues.at(0).waits;
  EXPECT_EQ(waits.mean, 270s);
  EXPECT_EQ(waits.p50, 4min);
  EXPECT_EQ(waits.p90, 8min);
  EXPECT_EQ(waits.max, 9min);
  EXPECT_DOUBLE_EQ(results.pools.at(0).utilisation.at("cpu"), 0.75);
}

TEST(Simulation, SamplesFollowTheWeights) {
  std::vector<std::string> seen;
  const Observers observers{.sample = [&](const Sample& sample) {
    seen.push_back(fmt::format("{} {} {} {}", sample.time / 1s, sample.queue,
                               sample.figures.actual_share, sample.figures.queued));
  }};
  ASSERT_TRUE(Simulate(ScenarioOf(Nodes(1, 8), QueueOf("a", Jobs(6, 1, "1m"), 3) +
                                                   QueueOf("b", Jobs(6, 1, "1m"))),
                       observers)
                  .ok());
  EXPECT_THAT(seen, ElementsAre("0 a 0.75 0", "0 b 0.25 4", "60 a 0 0", "60 b 0.5 0", "120 b 0 0"));
}

TEST(Simulation, APreemptedJobComesBackAfterTheDelay) {
  const Results results =
      Simulate(ScenarioOf(Nodes(1, 2, "workflowManagerDelayDistribution: {minimum: 5m}"),
                          QueueOf("a", Jobs(2, 1, "1h", kPreemptible)) +
                              QueueOf("b", Jobs(1, 1, "1m", "earliestSubmitTime: 10m"))))
          .value();
  EXPECT_EQ(results.queues[0].preemptions, 1);
  EXPECT_EQ(results.queues[0].runs, 3);
  EXPECT_EQ(results.queues[0].lost, 10min);
  EXPECT_EQ(results.queues[1].waits.max, 0s);
  EXPECT_EQ(results.makespan, 75min);
}

TEST(Simulation, APreemptedJobWithRetriesStaysInItsQueue) {
  const std::string retried = fmt::format(
      "  - {{number: 2, {}, runtimeDistribution: {{minimum: 1h}}, "
      "requirements: {{annotations: {{armadactl/retries: '1'}}}}}}\n",
      kPreemptible);
  const Results results =
      Simulate(ScenarioOf(Nodes(1, 2, "workflowManagerDelayDistribution: {minimum: 5m}"),
                          QueueOf("a", retried) +
                              QueueOf("b", Jobs(1, 1, "1m", "earliestSubmitTime: 10m"))))
          .value();
  EXPECT_EQ(results.queues[0].preemptions, 1);
  EXPECT_EQ(results.makespan, 71min);
}

TEST(Simulation, APreemptedGangComesBackWhole) {
  const Results results =
      Simulate(ScenarioOf(Nodes(2, 1),
                          QueueOf("a", Jobs(2, 1, "1h",
                                            fmt::format("gangCardinality: 2, {}", kPreemptible))) +
                              QueueOf("b", Jobs(1, 1, "1m", "earliestSubmitTime: 10m"))))
          .value();
  EXPECT_EQ(results.queues[0].preemptions, 2);
  EXPECT_EQ(results.makespan, 71min);
}

TEST(Simulation, IdleCyclesAreSkipped) {
  const Results results =
      Simulate(ScenarioOf(Nodes(1, 1), QueueOf("a", Jobs(1, 1, "3650d")))).value();
  EXPECT_EQ(results.rounds, 3);
}

TEST(Simulation, StopsAtTheTimeGiven) {
  Scenario scenario = ScenarioOf(Nodes(1, 1), QueueOf("a", Jobs(3, 1, "61s")));
  scenario.until = 65s;
  const Results results = Simulate(scenario).value();
  EXPECT_FALSE(results.complete);
  EXPECT_EQ(results.finished, 1);
  EXPECT_DOUBLE_EQ(results.pools[0].utilisation.at("cpu"), 61.0 / 65);

  scenario.until = 80s;
  EXPECT_DOUBLE_EQ(Simulate(scenario).value().pools[0].utilisation.at("cpu"), 71.0 / 80);
}

TEST(Simulation, TheSeedDecidesRuntimes) {
  Scenario scenario = ScenarioOf(Nodes(1, 1), QueueOf("a", Jobs(1000, 1, "1h, tailMean: 2h")));
  const Results first = Simulate(scenario).value();
  EXPECT_NEAR(first.makespan / 1h, 3000, 200);
  EXPECT_EQ(ResultsJson(Simulate(scenario).value()), ResultsJson(first));
  scenario.workload.seed = 1;
  EXPECT_NE(Simulate(scenario).value().makespan, first.makespan);
}

std::string FailureOf(const std::string& templates) {
  const Status status = Simulate(ScenarioOf(Nodes(2, 2), QueueOf("a", templates))).status();
  EXPECT_EQ(status.code(), StatusCode::kInvalidArgument);
  return std::string(Message(status));
}

TEST(Simulation, EndsWhenJobsCanNeverFinish) {
  EXPECT_THAT(FailureOf(Jobs(1, 1, "1s") + Jobs(1, 3, "1s")),
              AllOf(StartsWith("f:5: queues[0].jobTemplates[1]: its jobs can never run"),
                    HasSubstr("3 cpu")));
  EXPECT_THAT(FailureOf(Jobs(5, 1, "1s", "gangCardinality: 5")), HasSubstr("can never run"));
  EXPECT_THAT(FailureOf(Jobs(1, 1, "1s", "priorityClassName: nope")), HasSubstr("nope"));
  EXPECT_THAT(FailureOf("  - {number: 1, requirements: {annotations: {armadaproject.io/gangId: g, "
                        "armadaproject.io/gangCardinality: '2'}}}\n"),
              AllOf(StartsWith("f:4: "), HasSubstr("nothing more will be submitted")));
  EXPECT_THAT(FailureOf(Jobs(4, 2, "20000d")), HasSubstr("over 100 years"));
}

}  // namespace
}  // namespace armada
