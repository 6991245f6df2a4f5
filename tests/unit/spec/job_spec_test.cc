#include "core/spec/job_spec.h"

#include <cmath>
#include <limits>
#include <vector>

#include "core/api/codec/encode.h"
#include "core/spec/gang.h"
#include "core/spec/limits.h"
#include "core/spec/shapes.h"
#include "support.h"

namespace armada {
namespace {

using Job = api::JobSubmitRequestItem;

constexpr std::string_view kResources = "resources: {requests: {cpu: 1}, limits: {cpu: 1}}";

// Each of these adds its argument to a job that is valid even when strict.
std::string InJob(std::string_view keys) {
  return fmt::format("{{namespace: n, podSpec: {{containers: [{{{}}}]}}, {}}}", kResources, keys);
}
std::string InPod(std::string_view keys) {
  return fmt::format("{{namespace: n, podSpec: {{containers: [{{{}}}], {}}}}}", kResources, keys);
}
std::string InContainer(std::string_view keys) {
  return fmt::format("{{namespace: n, podSpec: {{containers: [{{{}, {}}}]}}}}", kResources, keys);
}
std::string WithResources(std::string_view keys) {
  return fmt::format("{{namespace: n, podSpec: {{containers: [{{resources: {{{}}}}}]}}}}", keys);
}
std::string InGang(std::string_view size, std::string_view more = "") {
  return InJob(fmt::format(
      "annotations: {{armadaproject.io/gangId: g, armadaproject.io/gangCardinality: {}, {}}}", size,
      more));
}
std::string WithTerm(std::string_view keys) {
  return InPod(
      fmt::format("affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: "
                  "{{nodeSelectorTerms: [{{{}}}]}}}}}}",
                  keys));
}

std::string Show(const std::optional<Problem>& problem) {
  return problem ? problem->field + ": " + problem->message : "valid";
}

enum class Refused : std::uint8_t { kNever, kIfStrict, kAlways };

struct SpecRow {
  const char* name;
  std::string job;
  Refused refused;
  std::string want;  // Part of "<field>: <message>".
};

void PrintTo(const SpecRow& row, std::ostream* out) { *out << row.name; }

std::vector<SpecRow> SpecRows() {
  using enum Refused;
  return {
      {"NoImageOrCommand", InJob(""), kNever},
      {"Gang", InGang("2", "armadaproject.io/failFast: true"), kNever},
      {"GangOfOneMayRetry", InGang("1", "armadaproject.io/failFast: false"), kNever},
      {"KnownAnnotations",
       InJob("annotations: {armadactl/name: a b, armadactl/runtime: process, "
             "armadaproject.io/priceBand: c}"),
       kNever},
      {"EqualInOtherUnits", WithResources("requests: {cpu: 0.5}, limits: {cpu: 500m}"), kNever},
      {"Affinity",
       WithTerm("matchExpressions: [{key: a.io/b, operator: Gt, values: [3]}, {key: c, operator: "
                "Exists}]"),
       kNever},

      {"NoNamespace", "podSpec: {containers: [{}]}", kIfStrict, "namespace: "},
      {"NoResources", WithResources(""), kIfStrict, "podSpec.containers[0].resources: "},
      {"RequestAlone", WithResources("requests: {cpu: 1}"), kIfStrict,
       "requests.cpu: Armada needs a limit"},
      {"LimitAlone", WithResources("limits: {cpu: 1}"), kIfStrict,
       "limits.cpu: Armada needs a request"},
      {"RequestBelowLimit", WithResources("requests: {cpu: 1}, limits: {cpu: 2}"), kIfStrict,
       "to equal the limit"},
      {"ZeroMemory", WithResources("requests: {memory: 0}, limits: {memory: 0}"), kIfStrict,
       "minimum of 1Mi"},
      {"WholeInitCpu", InPod(fmt::format("initContainers: [{{{}}}]", kResources)), kIfStrict,
       "use 999m"},
      {"LongGrace", InPod("terminationGracePeriodSeconds: 301"), kIfStrict, "limit of 300"},
      {"PreferredAffinity",
       InPod("affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{}]}}"),
       kIfStrict, "preferred node affinity"},
      {"LargePod", InContainer("args: [" + std::string(65536, 'x') + "]"), kIfStrict,
       "podSpec: the pod is"},

      {"NoPod", "namespace: n", kAlways, "podSpec: the job has no pod"},
      {"BothPodFields", InJob("podSpecs: [{}]"), kAlways, "podSpecs: "},
      {"TwoPods", "podSpecs: [{}, {}]", kAlways, "podSpecs[1]: "},
      {"NoContainers", "{namespace: n, podSpecs: [{}]}", kAlways, "podSpecs[0].containers: "},
      {"Negative", WithResources("limits: {nvidia.com/gpu: -1}"), kAlways,
       "limits.nvidia.com/gpu: '-1' is negative"},
      {"FirstKeyIsReported", WithResources("limits: {d: x, b: x, a: x, c: x}"), kAlways,
       "limits.a: "},
      {"ResourceInCapitals", WithResources("limits: {CPU: 1}"), kAlways, "write 'cpu'"},
      {"RequestAboveLimit", WithResources("requests: {cpu: 2}, limits: {cpu: 1}"), kAlways,
       "above the limit"},
      {"MilliBytes", WithResources("limits: {memory: 512m}"), kAlways, "write 512Mi or 512M"},
      {"BareBytes", WithResources("limits: {memory: 512}"), kAlways, "as in 512Mi"},
      {"SumOverflows", InPod("resources: {limits: {memory: 7Ei}}, overhead: {memory: 1Ei}"),
       kAlways, "total of memory is too large"},
      {"BadOverhead", InPod("overhead: {cpu: x}"), kAlways, "podSpec.overhead.cpu: "},
      {"BadSizeLimit", InPod("volumes: [{emptyDir: {sizeLimit: 1GB}}]"), kAlways,
       "volumes[0].emptyDir.sizeLimit: "},
      {"BadDivisor", InContainer("env: [{name: A, valueFrom: {resourceFieldRef: {divisor: x}}}]"),
       kAlways, "env[0].valueFrom.resourceFieldRef.divisor: "},
      {"OwnClass", InPod("priorityClassName: high"), kIfStrict, "priorityClassName: 'high'"},
      {"MalformedClass", InPod("priorityClassName: a b"), kAlways, "priorityClassName: 'a b'"},
      {"Tolerations",
       InPod("tolerations: [{operator: Exists}, {key: a.io/b, value: c, effect: NoSchedule}, "
             "{key: a, effect: NoExecute, tolerationSeconds: 5}]"),
       kNever},
      {"TolerationWithoutKey", InPod("tolerations: [{value: a}]"), kAlways, "tolerations[0].key: "},
      {"TolerationKey", InPod("tolerations: [{key: a b}]"), kAlways, "tolerations[0].key: "},
      {"TolerationValue", InPod("tolerations: [{key: a, value: b c}]"), kAlways, "[0].value: "},
      {"TolerationOperator", InPod("tolerations: [{key: a, operator: In}]"), kAlways, "operator: "},
      {"ExistsWithAValue", InPod("tolerations: [{key: a, operator: Exists, value: b}]"), kAlways,
       "Exists takes no value"},
      {"TolerationEffect", InPod("tolerations: [{key: a, effect: Never}]"), kAlways, "effect: "},
      {"TolerationSeconds", InPod("tolerations: [{key: a, tolerationSeconds: 5}]"), kAlways,
       "tolerationSeconds: "},
      {"MostRetries", InJob("annotations: {armadactl/retries: 1000}"), kNever},
      {"TooManyRetries", InJob("annotations: {armadactl/retries: 1001}"), kAlways, "0 to 1000"},
      {"RetriesInWords", InJob("annotations: {armadactl/retries: two}"), kAlways,
       "annotations.armadactl/retries: 'two'"},
      {"RetriesInAGang", InGang("2", "armadactl/retries: 1"), kAlways, "a gang starts whole"},
      {"NoRetriesInAGang", InGang("2", "armadactl/retries: 0"), kNever},
      {"RetriesWithFailFast",
       InJob("annotations: {armadactl/retries: 1, armadaproject.io/failFast: true}"), kAlways,
       "never retried"},
      {"NegativeGrace", InPod("terminationGracePeriodSeconds: -1"), kAlways, "negative"},
      {"ZeroDeadline", InPod("activeDeadlineSeconds: 0"), kAlways, "activeDeadlineSeconds: "},
      {"EmptyGangId", InJob("annotations: {armadaproject.io/gangId: ''}"), kAlways,
       "gang id is empty"},
      {"GangWithoutSize", InJob("annotations: {armadaproject.io/gangId: g}"), kAlways,
       "has no size"},
      {"GangOfNone", InGang("0"), kAlways, "gangCardinality: '0'"},
      {"GangPast32Bits", InGang("4294967298"), kAlways, "gangCardinality: "},
      {"GangThatRetries", InGang("2", "armadaproject.io/failFast: false"), kAlways, "failFast: "},
      {"PriceBand", InJob("annotations: {armadaproject.io/priceBand: Z}"), kAlways,
       "not a price band"},
      {"UnknownOwnAnnotation", InJob("annotations: {armadactl/new: x}"), kAlways,
       "older than the client"},
      {"UnknownRuntime", InJob("annotations: {armadactl/runtime: vm}"), kAlways,
       "older than the client"},
      {"IngressWithoutPorts", InJob("ingress: [{}]"), kAlways, "ingress[0].ports: "},
      {"IngressPortTwice", InJob("ingress: [{ports: [80]}, {ports: [80]}]"), kAlways,
       "ingress[1].ports[0]: "},
      {"ServicePortRange", InJob("services: [{ports: [65536]}]"), kAlways, "not a port"},
      {"ContainerPortTwice", InContainer("ports: [{containerPort: 1}, {containerPort: 1}]"),
       kAlways, "ports[1].containerPort: "},
      {"LongClientId", InJob("clientId: " + std::string(101, 'x')), kAlways, "limit of 100"},
      {"SameName",
       "{namespace: n, podSpec: {containers: [{name: a}], initContainers: [{name: a}]}}", kAlways,
       "initContainers[0].name: "},
      {"MisspeltSidecar", InPod("initContainers: [{restartPolicy: always}]"), kAlways,
       "write Always"},
      {"NulInCommand", InContainer(R"(command: ["\0"])"), kAlways, "command[0]: '\\x00' has a NUL"},
      {"NulInArgs", InContainer(R"(args: [a, "\0"])"), kAlways, "args[1]: "},
      {"NulInValue", InContainer(R"(env: [{name: A, value: "\0"}])"), kAlways, "env[0].value: "},
      {"NulInFolder", InContainer(R"(workingDir: "\0")"), kAlways, "workingDir: "},
      {"UnnamedVariable", InContainer("env: [{value: a}]"), kAlways, "env[0].name: "},
      {"EqualsInVariable", InContainer("env: [{name: A=b}]"), kAlways, "has '='"},
      {"UnknownOperator", WithTerm("matchExpressions: [{key: a, operator: Equals}]"), kAlways,
       "not an operator"},
      {"InNothing", WithTerm("matchExpressions: [{key: a, operator: In}]"), kAlways,
       "list a value"},
      {"ExistsWithValue", WithTerm("matchExpressions: [{key: a, operator: Exists, values: [b]}]"),
       kAlways, "takes no values"},
      {"LessThanText", WithTerm("matchExpressions: [{key: a, operator: Lt, values: [b]}]"), kAlways,
       "whole number"},
      {"BadLabelKey", WithTerm("matchExpressions: [{key: A/b, operator: Exists}]"), kAlways,
       "key: 'A/b'"},
      {"BadLabelValue", WithTerm("matchExpressions: [{key: a, operator: In, values: [b c]}]"),
       kAlways, "values[0]: "},
      {"FieldWithTwoValues", WithTerm("matchFields: [{key: a, operator: In, values: [b, c]}]"),
       kAlways, "matchFields[0].values: "},
      {"InfinitePriority", InJob("priority: .inf"), kAlways, "priority: "},
      {"NanPriority", InJob("priority: .nan"), kAlways, "priority: "},
  };
}

class Validation : public testing::TestWithParam<SpecRow> {};

TEST_P(Validation, GivesEachVerdict) {
  const SpecRow& row = GetParam();
  Job job = Make<Job>(row.job);
  if (row.refused == Refused::kNever) {
    EXPECT_EQ(Show(ValidateJob(job, Strictness::kStrict)), "valid");
  } else {
    EXPECT_THAT(Show(ValidateJob(job, Strictness::kStrict)), HasSubstr(row.want));
  }
  if (row.refused == Refused::kAlways) {
    EXPECT_THAT(Show(ValidateJob(job, Strictness::kLenient)), HasSubstr(row.want));
    return;
  }
  ASSERT_EQ(Show(ValidateJob(job, Strictness::kLenient)), "valid");

  ApplyDefaults(job);
  EXPECT_EQ(Show(ValidateJob(job, Strictness::kLenient)), "valid");
  const std::string once = ToJson(job);
  ApplyDefaults(job);
  EXPECT_EQ(ToJson(job), once);
}

INSTANTIATE_TEST_SUITE_P(JobSpec, Validation, testing::ValuesIn(SpecRows()), kRowName);

TEST(ValidateJob, TakesAnyBytesInACommandButNotInALabel) {
  Job job = Make<Job>(InContainer("env: [{name: A}]"));
  k8s::Container& container = *job.mutable_pod_spec()->mutable_containers(0);
  container.add_command("\xff");
  container.add_args("\xfe");
  container.mutable_env(0)->set_value("\xfd");
  EXPECT_EQ(Show(ValidateJob(job, Strictness::kStrict)), "valid");

  (*job.mutable_labels())["a"] = "\xff";
  EXPECT_THAT(Show(ValidateJob(job, Strictness::kLenient)), StartsWith("labels.a: "));
}

TEST(ValidateJob, LeavesRoomForDefaultsUnderTheSizeLimit) {
  Job job = Make<Job>(InContainer("args: [x]"));
  std::string& argument = *job.mutable_pod_spec()->mutable_containers(0)->mutable_args(0);
  argument.resize(kMaxJobBytes - 200, 'x');
  EXPECT_EQ(Show(ValidateJob(job, Strictness::kLenient)), "valid");

  argument.append(kMaxJobBytes - job.ByteSizeLong(), 'x');
  ASSERT_EQ(job.ByteSizeLong(), kMaxJobBytes);
  EXPECT_THAT(Show(ValidateJob(job, Strictness::kLenient)), HasSubstr("limit of 2Mi"));
}

TEST(Names, AreBoundedUtf8) {
  EXPECT_EQ(Show(ValidateQueueName(std::string(251, 'q') + "é")), "valid");
  for (const std::string& name :
       std::vector<std::string>{"", "a\nb", "\xff", std::string(254, 'q')}) {
    EXPECT_THAT(Show(ValidateQueueName(name)), StartsWith("queue: "));
  }
  EXPECT_EQ(Show(ValidateJobSetId(std::string(1023, 's'))), "valid");
  for (const std::string& id : std::vector<std::string>{"", "\xff", std::string(1024, 's')}) {
    EXPECT_THAT(Show(ValidateJobSetId(id)), StartsWith("jobSetId: "));
  }
}

Job Defaulted(std::string_view text) {
  Job job = Make<Job>(text);
  ApplyDefaults(job);
  return job;
}

TEST(ApplyDefaults, CompletesABareJob) {
  EXPECT_EQ(
      ToYaml(Defaulted("podSpecs: [{containers: [{}, {name: main-2}, {}], initContainers: [{}]}]")),
      ToYaml(Make<Job>(R"(
namespace: default
podSpec:
  terminationGracePeriodSeconds: 1
  initContainers: [{name: init-1}]
  containers: [{name: main, resources: {requests: {cpu: 1}}}, {name: main-2}, {name: main-3}]
)")));
}

TEST(ApplyDefaults, ReadsAnnotations) {
  const Job job = Defaulted(InGang("2", "armadaproject.io/externalJobUri: airflow://a"));
  EXPECT_EQ(job.external_job_uri(), "airflow://a");
  EXPECT_EQ(job.annotations().at("armadaproject.io/failFast"), "true");
}

TEST(PodRequests, CountAsInKubernetes) {
  const auto cpu = [](int n) { return fmt::format("resources: {{requests: {{cpu: {}m}}}}", n); };
  const std::string sidecar = "{restartPolicy: Always, " + cpu(10) + "}";
  const std::string main = "containers: [{" + cpu(1) + "}, {" + cpu(2) + "}], ";
  const std::vector<std::pair<std::string, std::map<std::string, std::int64_t>>> rows = {
      {"containers: [{}, {}]", {{"cpu", 1000}}},
      {"containers: [{resources: {limits: {memory: 2M}}}]", {{"cpu", 1000}, {"memory", 2'000'000}}},
      {"containers: [{resources: {requests: {cpu: 1}, limits: {cpu: 2}}}]", {{"cpu", 1000}}},
      {"containers: [{}, {" + cpu(0) + "}]", {}},
      {"containers: [{}], resources: {limits: {cpu: 3}}", {{"cpu", 3000}}},
      {main, {{"cpu", 3}}},
      {main + "initContainers: [" + sidecar + "]", {{"cpu", 13}}},
      {main + "initContainers: [{" + cpu(100) + "}, " + sidecar + "]", {{"cpu", 100}}},
      {main + "initContainers: [" + sidecar + ", {" + cpu(100) + "}]", {{"cpu", 110}}},
      {main + cpu(50) + ", overhead: {cpu: 5m}", {{"cpu", 55}}},
  };
  for (const auto& [pod, want] : rows) {
    EXPECT_EQ(PodRequests(Defaulted("podSpec: {" + pod + "}").pod_spec()), want) << pod;
  }
}

TEST(MirrorRequestsAndLimits, SatisfiesTheStrictRules) {
  Job job = Defaulted(R"(
podSpec:
  initContainers: [{resources: {limits: {cpu: 1}}}]
  containers:
  - resources: {requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 2}}
  - resources: {requests: {memory: 0}}
  - {}
)");
  MirrorRequestsAndLimits(job);
  EXPECT_EQ(Show(ValidateJob(job, Strictness::kStrict)), "valid");
  EXPECT_THAT(PodRequests(job.pod_spec()),
              ElementsAre(testing::Pair("cpu", 2000), testing::Pair("memory", 1 << 30)));
}

TEST(GangOf, IgnoresAGangOfOne) {
  EXPECT_FALSE(GangOf(Make<Job>(InGang("1"))));
  const auto gang =
      GangOf(Make<Job>(InGang("3", "armadaproject.io/gangNodeUniformityLabel: rack")));
  ASSERT_TRUE(gang);
  EXPECT_EQ(gang->id, "g");
  EXPECT_EQ(gang->cardinality, 3U);
  EXPECT_EQ(gang->uniformity_label, "rack");
}

Job MemberOfClass(const std::string& name) {
  Job job = Make<Job>(InGang("2"));
  job.mutable_pod_spec()->set_priorityclassname(name);
  return job;
}

TEST(GangChecker, LeavesTheDefaultClassToTheServer) {
  GangChecker checker;
  EXPECT_EQ(Show(checker.Add(0, "q", MemberOfClass(""))), "valid");
  EXPECT_FALSE(checker.CheckDefaultClass("low"));
  EXPECT_EQ(Show(checker.Add(1, "q", MemberOfClass("high"))), "valid");
  EXPECT_THAT(Show(checker.Add(2, "q", MemberOfClass("low"))),
              StartsWith("podSpec.priorityClassName: "));

  EXPECT_FALSE(checker.CheckDefaultClass("high"));
  const auto odd = checker.CheckDefaultClass("low");
  ASSERT_TRUE(odd);
  EXPECT_EQ(odd->first, 1);
  EXPECT_THAT(Show(odd->second), StartsWith("podSpec.priorityClassName: "));
}

TEST(GangChecker, ComparesMembersWithinAQueue) {
  const Job first = Make<Job>(InGang("2"));
  GangChecker checker;
  EXPECT_EQ(Show(checker.Add(0, "q", first)), "valid");
  EXPECT_EQ(Show(checker.Add(1, "q", Defaulted(InGang("2")))), "valid");
  EXPECT_EQ(Show(checker.Add(2, "other", Make<Job>(InGang("3")))), "valid");
  EXPECT_THAT(Show(checker.Add(3, "q", Make<Job>(InGang("3")))), HasSubstr("gangCardinality: "));
  EXPECT_THAT(Show(checker.Add(
                  4, "q", Make<Job>(InGang("2", "armadaproject.io/gangNodeUniformityLabel: a")))),
              HasSubstr("gangNodeUniformityLabel: "));

  GangChecker strict(Strictness::kStrict);
  EXPECT_EQ(Show(strict.Add(0, "q", first)), "valid");
  EXPECT_THAT(Show(strict.Add(1, "q", MemberOfClass("armada-default"))),
              HasSubstr("priorityClassName: "));
}

TEST(ShapeOf, IgnoresTheOrderOfTolerations) {
  const logv1::Shape shape =
      ShapeOf(Defaulted(InPod("tolerations: [{key: b, operator: Exists}, {key: a, value: x}]")));
  const logv1::Shape same = ShapeOf(Defaulted(
      InPod("tolerations: [{key: a, operator: Equal, value: x}, {key: b, operator: Exists}, "
            "{key: a, value: x}]")));

  EXPECT_EQ(shape.SerializeAsString(), same.SerializeAsString());
  ASSERT_EQ(shape.tolerations_size(), 2);
  EXPECT_EQ(shape.tolerations(0).value(), "x");
  EXPECT_TRUE(shape.tolerations(1).any_value());
}

TEST(ShapeOf, AddsTheGracePeriodToADeadline) {
  const auto limit = [](std::string_view keys) {
    return ShapeOf(Defaulted(InPod(keys))).time_limit_s();
  };
  EXPECT_EQ(limit("terminationGracePeriodSeconds: 5"), 0);
  EXPECT_EQ(limit("terminationGracePeriodSeconds: 5, activeDeadlineSeconds: 60"), 65);
  EXPECT_EQ(limit("activeDeadlineSeconds: 9223372036854775807"),
            std::numeric_limits<std::int64_t>::max());
}

TEST(ShapeOf, CarriesRetriesAndFailFast) {
  const logv1::Shape retried = ShapeOf(Defaulted(InJob("annotations: {armadactl/retries: 3}")));
  EXPECT_EQ(retried.retries(), 3);
  EXPECT_FALSE(retried.fail_fast());
  EXPECT_TRUE(ShapeOf(Defaulted(InGang("2"))).fail_fast());
}

TEST(NormalizePriority, ClampsAndRoundsHalfUp) {
  EXPECT_EQ(NormalizePriority(-3), 0U);
  EXPECT_EQ(NormalizePriority(2.49), 2U);
  EXPECT_EQ(NormalizePriority(2.5), 3U);
  EXPECT_EQ(NormalizePriority(1e30), 4'294'967'295U);
  EXPECT_EQ(NormalizePriority(std::nan("")), 0U);
}

TEST(ExpandJobId, ReplacesReferencesAndKeepsEscapedOnes) {
  EXPECT_EQ(ExpandJobId("{JobId}/{{JobId}}/{jobid}/{{JobId}", "42"), "42/JobId/{jobid}/{42");
}

}  // namespace
}  // namespace armada
