#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support.h"

namespace armada {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::StartsWith;

// The first template is on line 4.
StatusOr<Workload> WorkloadOf(const std::string& templates) {
  return ReadText("queues:\n" + QueueOf("a", templates), ReadWorkload);
}

TEST(ReadClusters, NodesGetTheirLabelsTaintsAndNames) {
  const StatusOr<Clusters> clusters = ReadText(R"(
pendingDelayDistribution: {minimum: {seconds: 2, nanos: 500000000}, tailMean: 1m}
clusters:
- name: north
  pool: gpu
  nodeTemplates:
  - number: 2
    labels: {Disk: ssd}
    taints: [{key: gpu, value: a100, effect: NoSchedule}]
    totalResources: {resources: {CPU: "1.5", memory: 1Ki}}
)",
                                               ReadClusters);
  ASSERT_TRUE(clusters.ok()) << clusters.status();
  EXPECT_EQ(clusters->pending_delay.minimum, 2500ms);
  EXPECT_EQ(clusters->pending_delay.tail_mean, 1min);
  ASSERT_EQ(clusters->nodes.size(), 2);
  const logv1::Node& node = clusters->nodes[1];
  std::vector<std::string> facts = {node.name(), node.pool(), node.taints(0).value()};
  for (const auto& label : node.labels()) facts.push_back(label.key() + "=" + label.value());
  for (const auto& amount : node.capacity()) {
    facts.push_back(fmt::format("{}={}", amount.resource(), amount.amount()));
  }
  EXPECT_THAT(facts, ElementsAre("north-0-1", "gpu", "a100", "Disk=ssd",
                                 "armadaproject.io/clusterName=north", "armadaproject.io/pool=gpu",
                                 "cpu=1500", "memory=1024"));
}

TEST(ReadClusters, RefusesWhatCannotBeSimulated) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"name: x", "f:1: 'clusters' is missing"},
      {"clusters: [{name: c}]", "f:1: clusters[0]: 'pool' is missing"},
      {"clusters:\n- {name: c, pool: p}\n- {name: c, pool: p}",
       "f:3: clusters[1].name: another cluster is named 'c'"},
      {Nodes(0, 1), "f:1: clusters: there are no nodes"},
      {Nodes(100'001, 1),
       "f:1: clusters[0].nodeTemplates[0].number: this makes more than the limit of 100,000 nodes"},
      {Nodes(1, -1), "f:1: clusters[0].nodeTemplates[0].totalResources.resources.cpu: "},
  };
  for (const auto& [text, want] : cases) {
    EXPECT_THAT(std::string(Message(ReadText(text, ReadClusters).status())), StartsWith(want));
  }
}

TEST(ReadWorkload, RequirementsBecomeAShape) {
  const StatusOr<Workload> workload = WorkloadOf(R"(
  - number: 4
    gangCardinality: 2
    queuePriority: 7
    priorityClassName: low
    runtimeDistribution: {minimum: 1m, tailMean: 1m}
    requirements:
      nodeSelector: {disk: ssd}
      tolerations: [{key: gpu, operator: Exists}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: NotIn, values: [b]}]}]
      resourceRequirements: {requests: {memory: 5}, limits: {memory: 9, licence: 2}}
)");
  ASSERT_TRUE(workload.ok()) << workload.status();
  const Workload::Template& read = workload->templates.at(0);
  EXPECT_EQ(read.priority, 7);
  EXPECT_EQ(read.gang->uniformity_label(), kClusterLabel);
  EXPECT_EQ(read.runtime.tail_mean, 0s);
  EXPECT_EQ(read.shape.priority_class(), "low");
  EXPECT_EQ(read.shape.node_selector(0).value(), "ssd");
  EXPECT_TRUE(read.shape.tolerations(0).any_value());
  EXPECT_EQ(read.shape.node_affinity(0).requirements(0).op(), logv1::Shape::Requirement::NOT_IN);
  ASSERT_EQ(read.shape.requests_size(), 2);
  EXPECT_EQ(read.shape.requests(0).amount(), 2);
  EXPECT_EQ(read.shape.requests(1).amount(), 5);
}

TEST(ReadWorkload, ADependencyNamesOneRepeatOrAll) {
  const StatusOr<Workload> workload = WorkloadOf(
      Jobs(1, 1, "1s", "id: r, earliestSubmitTime: 5s, repeat: {numTimes: 2, period: 1m}") +
      Jobs(1, 1, "1s", "dependencies: [r]") + Jobs(1, 1, "1s", "dependencies: [r-repeat-1]"));
  ASSERT_TRUE(workload.ok()) << workload.status();
  EXPECT_THAT(workload->batches[0].dependents, ElementsAre(2));
  EXPECT_THAT(workload->batches[1].dependents, ElementsAre(2, 3));
  EXPECT_EQ(workload->batches[1].delay, 65s);
}

TEST(ReadWorkload, RefusesWhatCannotBeSimulated) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {Jobs(3, 1, "1s", "gangCardinality: 2"),
       "f:4: queues[0].jobTemplates[0].gangCardinality: 3 jobs do not make whole gangs of 2"},
      {Jobs(1, 1, "soon"),
       "f:4: queues[0].jobTemplates[0].runtimeDistribution.minimum: 'soon' is not a duration"},
      {Jobs(1, 1, "1s", "id: build") + Jobs(1, 1, "1s", "dependencies: [biuld]"),
       "f:5: queues[0].jobTemplates[1].dependencies[0]: there is no template 'biuld'; did you "
       "mean 'build'?"},
      {Jobs(1, 1, "1s", "id: x, dependencies: [y]") + Jobs(1, 1, "1s", "id: y, dependencies: [y]") +
           Jobs(1, 1, "1s", "dependencies: [x]"),
       "f:5: queues[0].jobTemplates[1].dependencies: templates wait for each other (y -> y)"},
      {Jobs(1, 1, "1s") + Jobs(1, 1, "1s", "id: a-0"),
       "f:5: queues[0].jobTemplates[1].id: another template has the id 'a-0'"},
      {Jobs(1, 1, "1s", "repeat: {numTimes: 2}"),
       "f:4: queues[0].jobTemplates[0].repeat: 'period' is missing"},
      {Jobs(1, 1, "1s", "repeat: {numTimes: 1000000, period: 1000d}"),
       "f:4: queues[0].jobTemplates[0].repeat: the repeats take over 100 years"},
      {Jobs(1'000'000, 1, "1s", "repeat: {numTimes: 21, period: 1s}"),
       "f:4: queues[0].jobTemplates[0].number: this makes more than the limit of 20,000,000 jobs"},
      {"  - {number: 9, requirements: {resourceRequirements: {requests: {memory: 1Ei}}}}\n",
       "f:4: queues[0].jobTemplates[0].requirements: the file's total of memory is too large"},
      {"  - {number: 1, requirements: {annotations: {armadaproject.io/gangId: g}}}\n",
       "f:4: queues[0].jobTemplates[0].requirements.annotations: "},
      {Jobs(0, 1, "1s"), "f:1: queues: there are no jobs"},
  };
  for (const auto& [templates, want] : cases) {
    EXPECT_THAT(std::string(Message(WorkloadOf(templates).status())), StartsWith(want));
  }
}

TEST(ReadSimulatedPolicy, TakesABareConfigurationOrADaemons) {
  for (const char* text :
       {"protectedFractionOfFairShare: 0.5", "scheduling: {protectedFractionOfFairShare: 0.5}"}) {
    const StatusOr<Policy> policy = ReadText(text, ReadSimulatedPolicy);
    ASSERT_TRUE(policy.ok()) << policy.status();
    EXPECT_EQ(policy->protected_fraction, 0.5);
  }
}

}  // namespace
}  // namespace armada
