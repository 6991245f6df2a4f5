#include <map>
#include <regex>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "core/api/codec/decode.h"
#include "core/api/codec/encode.h"
#include "core/api/codec/yaml.h"
#include "core/base/check.h"
#include "core/spec/expansion.h"
#include "daemon/kubernetes/objects/job_objects.h"
#include "daemon/kubernetes/objects/names.h"

namespace armada {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::Key;
using testing::Not;
using testing::Pair;
using testing::UnorderedElementsAre;
using Texts = std::map<std::string, std::string>;

constexpr const char* kJob = "01arz3ndektsv4rrffq69g5fav";
constexpr const char* kRun = "0190a6f2-3c4d-7e5f-8a6b-7c8d9e0f1a2b";
constexpr const char* kPod = "armada-01arz3ndektsv4rrffq69g5fav-0";

template <typename Proto>
Proto Parse(std::string_view yaml) {
  Diagnostics diagnostics("f", /*strict=*/true);
  const StatusOr<YamlNode::Ptr> node = ParseYaml(yaml, "f");
  CHECK(node.ok(), "{}", Message(node.status()));
  Proto message;
  const Status status = Decoder(diagnostics).Decode(**node, message);
  CHECK(status.ok(), "{}", Message(status));
  return message;
}

template <typename Proto>
void ExpectSame(const Proto& actual, std::string_view yaml) {
  EXPECT_EQ(ToYaml(actual), ToYaml(Parse<Proto>(yaml)));
}

Texts Copy(const google::protobuf::Map<std::string, std::string>& map) {
  return {map.begin(), map.end()};
}

std::vector<std::pair<std::string, std::string>> VariablesOf(const k8s::Container& container) {
  std::vector<std::pair<std::string, std::string>> variables;
  for (const k8s::EnvVar& variable : container.env()) {
    variables.emplace_back(variable.name(), variable.value());
  }
  return variables;
}

std::vector<std::string> NamesOf(const auto& objects) {
  std::vector<std::string> names;
  names.reserve(objects.size());
  for (const auto& object : objects) names.push_back(object.metadata().name());
  return names;
}

class Objects : public testing::Test {
 protected:
  Objects() {
    assignment_.set_job_id(Id::FromUlid(kJob)->Bytes());
    assignment_.set_queue("q");
    assignment_.set_job_set("s");
    assignment_.set_owner("ada");
    node_.set_name("n1");
    node_.set_pool("cpu");
    options_.executor = "east";
  }

  void Label(const std::string& key, const std::string& value) {
    logv1::Label& label = *node_.add_labels();
    label.set_key(key);
    label.set_value(value);
  }

  StatusOr<JobObjects> Try(api::JobSubmitRequestItem job) const {
    const std::optional<Problem> problem = ValidateJob(job, Strictness::kLenient);
    CHECK(!problem, "{}: {}", problem->field, problem->message);
    ApplyDefaults(job);
    return BuildObjects({job, assignment_, *Id::FromUuid(kRun), node_}, options_);
  }

  JobObjects Build(std::string_view job) const {
    return Try(Parse<api::JobSubmitRequestItem>(job)).value();
  }

  // `fields` are the job's, beside a pod with the ports below.
  JobObjects Expose(const std::string& fields) const {
    return Build(fields + R"(
namespace: team
podSpec:
  initContainers:
  - {name: setup, image: i, ports: [{containerPort: 1}]}
  - {name: side, image: i, restartPolicy: Always, ports: [{containerPort: 2}]}
  containers:
  - name: web
    image: i
    ports:
    - {containerPort: 3, hostPort: 3000}
    - {containerPort: 80}
    - {containerPort: 53, protocol: UDP})");
  }

  linkv1::Assignment assignment_;
  logv1::Node node_;
  ObjectOptions options_;
};

constexpr const char* kPlain = "podSpec: {containers: [{image: i}]}";

TEST_F(Objects, APodHasArmadasNameLabelsAndAnnotations) {
  assignment_.set_preemptible(true);

  const JobObjects objects = Build(R"(
labels: {own: "of-{JobId}"}
annotations: {note: "{{JobId}}"}
podSpec: {restartPolicy: Always, containers: [{image: i}]})");

  EXPECT_EQ(objects.metadata.name(), kPod);
  EXPECT_EQ(objects.metadata.namespace_(), "default");
  EXPECT_EQ(Copy(objects.metadata.labels()), (Texts{{"armada_job_id", kJob},
                                                    {"armada_job_run_id", kRun},
                                                    {"armada_queue_id", "q"},
                                                    {"armada_pod_number", "0"},
                                                    {"armada_pod_count", "1"},
                                                    {"armada_preemptible", "true"},
                                                    {"armadactl/executor", "east"},
                                                    {"own", std::string("of-") + kJob}}));
  EXPECT_EQ(Copy(objects.metadata.annotations()), (Texts{{"armada_jobset_id", "s"},
                                                         {"armada_owner", "ada"},
                                                         {"armadaproject.io/pool", "cpu"},
                                                         {"note", "JobId"}}));
  EXPECT_EQ(objects.spec.restartpolicy(), "Never");
  EXPECT_EQ(objects.spec.nodename(), "n1");
  EXPECT_THAT(objects.services, IsEmpty());
}

TEST_F(Objects, AJobCannotSetWhatIdentifiesItsPod) {
  options_.executor.clear();

  const JobObjects objects = Build(R"(
labels: {armada_job_run_id: other, armada_preemptible: "true", armadactl/executor: west}
annotations: {armada_owner: root, has_ingress: "true"}
podSpec: {nodeName: other, containers: [{image: i}]})");

  const Texts labels = Copy(objects.metadata.labels());
  EXPECT_EQ(labels.at("armada_job_run_id"), kRun);
  EXPECT_EQ(labels.at("armada_preemptible"), "false");
  EXPECT_THAT(labels, Not(Contains(Key("armadactl/executor"))));
  EXPECT_EQ(objects.metadata.annotations().at("armada_owner"), "ada");
  EXPECT_FALSE(objects.metadata.annotations().contains("has_ingress"));
  EXPECT_EQ(objects.spec.nodename(), "n1");
}

TEST_F(Objects, OurVariablesComeFirstAndYieldToTheContainersOwn) {
  const JobObjects objects = Build(R"yaml(
podSpec:
  initContainers: [{image: i}]
  containers: [{image: i, env: [{name: A, value: "$(ARMADA_JOB_ID)"}, {name: ARMADA_QUEUE, value: x}]}]
)yaml");

  EXPECT_THAT(VariablesOf(objects.spec.containers(0)),
              ElementsAre(Pair("ARMADA_JOB_ID", kJob), Pair("ARMADA_RUN_ID", kRun),
                          Pair("ARMADA_JOB_SET_ID", "s"), Pair("A", "$(ARMADA_JOB_ID)"),
                          Pair("ARMADA_QUEUE", "x")));
  EXPECT_THAT(VariablesOf(objects.spec.initcontainers(0)), Contains(Pair("ARMADA_QUEUE", "q")));
}

TEST_F(Objects, AnElementGetsItsIndexAndItsItemAsText) {
  const std::string item = "$(ARMADA_QUEUE) costs $$5";
  assignment_.set_array_index(0);
  assignment_.set_array_item(item);

  const JobObjects objects = Build(
      R"({annotations: {armadactl/arrayItems: "a\nb"}, podSpec: {containers: [{image: i}]}})");

  const auto listed = VariablesOf(objects.spec.containers(0));
  const Texts variables(listed.begin(), listed.end());
  EXPECT_EQ(variables.at("ARMADA_ARRAY_INDEX"), "0");
  EXPECT_EQ(ExpandReferences(variables.at("ARMADA_ARRAY_ITEM"), [](auto) { return "q"; }), item);
  EXPECT_FALSE(objects.metadata.annotations().contains("armadactl/arrayItems"));
}

TEST_F(Objects, AGangLearnsItsSizeAndPlace) {
  Label("rack", "r7");

  const JobObjects objects = Build(R"(
annotations:
  armadaproject.io/gangId: g
  armadaproject.io/gangCardinality: "2"
  armadaproject.io/gangNodeUniformityLabel: rack
podSpec: {containers: [{image: i}]})");

  EXPECT_THAT(VariablesOf(objects.spec.containers(0)),
              IsSupersetOf({Pair("ARMADA_GANG_ID", "g"), Pair("ARMADA_GANG_CARDINALITY", "2"),
                            Pair("ARMADA_GANG_NODE_UNIFORMITY_LABEL_NAME", "rack"),
                            Pair("ARMADA_GANG_NODE_UNIFORMITY_LABEL_VALUE", "r7")}));
}

TEST_F(Objects, MemoryGrowsAndFloatingResourcesGo) {
  assignment_.set_memory_growth(1.5);
  node_.add_capacity()->set_resource("nvidia.com/gpu");

  const JobObjects objects = Build(R"(
podSpec:
  containers:
  - image: i
    resources:
      requests: {cpu: "1", memory: 2Mi}
      limits: {memory: 4Mi, nvidia.com/gpu: "1", example.com/licence: "1"})");

  ExpectSame(objects.spec.containers(0).resources(), R"(
requests: {cpu: "1", memory: "3145728", nvidia.com/gpu: "1"}
limits: {memory: "6291456", nvidia.com/gpu: "1"})");
  EXPECT_FALSE(objects.spec.has_resources());
}

TEST_F(Objects, OnlyAGuestToleratesItsNodesTaints) {
  logv1::Taint& taint = *node_.add_taints();
  taint.set_key("gpu");
  taint.set_value("true");
  taint.set_effect("NoExecute");
  EXPECT_THAT(Build(kPlain).spec.tolerations(), IsEmpty());

  assignment_.set_guest(true);
  const JobObjects objects = Build(kPlain);

  ASSERT_EQ(objects.spec.tolerations_size(), 1);
  ExpectSame(objects.spec.tolerations(0),
             "{key: gpu, operator: Equal, value: 'true', effect: NoExecute}");
}

TEST_F(Objects, TheClusterIsNotAskedForThePoolLabel) {
  const auto requiring = [&](const std::string& key) {
    return Build(fmt::format(R"(
podSpec:
  containers: [{{image: i}}]
  nodeSelector: {{armadaproject.io/pool: cpu, disk: ssd}}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{{matchExpressions: [{{key: {}, operator: Exists}}]}}])",
                             key))
        .spec;
  };

  const k8s::PodSpec pool = requiring("armadaproject.io/pool");
  const k8s::PodSpec rack = requiring("rack");

  EXPECT_EQ(Copy(pool.nodeselector()), (Texts{{"disk", "ssd"}}));
  EXPECT_THAT(ToJson(pool), Not(HasSubstr("nodeSelectorTerms")));
  EXPECT_THAT(ToJson(rack), HasSubstr("nodeSelectorTerms"));
}

TEST_F(Objects, ASelectorNamesTheNodeByItsLabel) {
  options_.binding = Binding::kNodeSelector;
  EXPECT_THAT(std::string(Message(Try(Parse<api::JobSubmitRequestItem>(kPlain)).status())),
              HasSubstr("node n1 has no label kubernetes.io/hostname"));

  Label("kubernetes.io/hostname", "host-1");
  const JobObjects objects = Build("podSpec: {nodeName: other, containers: [{image: i}]}");

  EXPECT_EQ(Copy(objects.spec.nodeselector()), (Texts{{"kubernetes.io/hostname", "host-1"}}));
  EXPECT_FALSE(objects.spec.has_nodename());
}

TEST_F(Objects, ThePriorityClassAndSchedulerAreTheClusters) {
  const char* job = "podSpec: {priorityClassName: ours, priority: 7, containers: [{image: i}]}";
  EXPECT_EQ(Build(job).spec.priorityclassname(), "");
  EXPECT_FALSE(Build(job).spec.has_priority());

  options_.priority_class = "batch";
  options_.scheduler_name = "packer";
  EXPECT_EQ(Build(job).spec.priorityclassname(), "batch");
  EXPECT_EQ(Build(job).spec.schedulername(), "packer");
  EXPECT_EQ(Build("podSpec: {schedulerName: own, containers: [{image: i}]}").spec.schedulername(),
            "own");
}

TEST_F(Objects, FieldsOfALaterKubernetesPassThrough) {
  const std::string field_900 = "\xa2\x38\x05later";
  auto job = Parse<api::JobSubmitRequestItem>(kPlain);
  ASSERT_TRUE(job.mutable_pod_spec()->MergeFromString(field_900));
  ASSERT_TRUE(job.mutable_pod_spec()->mutable_containers(0)->MergeFromString(field_900));

  const k8s::PodSpec pod = Try(job).value().spec;

  EXPECT_TRUE(pod.SerializeAsString().ends_with(field_900));
  EXPECT_TRUE(pod.containers(0).SerializeAsString().ends_with(field_900));
}

TEST_F(Objects, AServiceHasTheDeclaredPortsOfContainersThatStay) {
  JobObjects objects = Expose("services: [{type: NodePort, ports: [1, 2, 3, 53, 80, 99]}]");
  SetOwner("earlier", objects);
  SetOwner("uid", objects);

  ASSERT_EQ(objects.services.size(), 1U);
  ExpectSame(objects.services[0], fmt::format(R"(
metadata:
  name: {0}-service-0
  namespace: team
  labels:
    armada_job_id: {1}
    armada_job_run_id: {2}
    armada_queue_id: q
    armada_pod_number: "0"
    armadactl/executor: east
  annotations: {{armada_jobset_id: s, armada_owner: ada}}
  ownerReferences: [{{apiVersion: v1, kind: Pod, name: {0}, uid: uid}}]
spec:
  type: NodePort
  selector: {{armada_job_id: {1}, armada_queue_id: q, armada_pod_number: "0"}}
  ports:
  - {{name: web-80, port: 80}}
  - {{name: web-53, port: 53, protocol: UDP}}
  - {{name: side-2, port: 2}})",
                                              kPod, kJob, kRun));
  EXPECT_THAT(Copy(objects.metadata.annotations()),
              IsSupersetOf({Pair("has_ingress", "true"), Pair("associated_services_count", "1"),
                            Pair("associated_ingresses_count", "0")}));
}

TEST_F(Objects, PortsThatNoContainerDeclaresMakeNothing) {
  const JobObjects objects = Expose("services: [{ports: [99]}]\ningress: [{ports: [98]}]");

  EXPECT_THAT(objects.services, IsEmpty());
  EXPECT_THAT(objects.ingresses, IsEmpty());
  EXPECT_FALSE(objects.metadata.annotations().contains("has_ingress"));
}

TEST_F(Objects, OnlyServicesWithoutANameAreNumbered) {
  const std::string job = "services: [{type: Headless, name: db, ports: [2]}, {ports: [80]}]";
  const std::string stem = std::string(kPod) + "-service-";
  EXPECT_THAT(NamesOf(Expose(job).services), ElementsAre("db", stem + "0"));
  EXPECT_EQ(Expose(job).services[0].spec().clusterip(), "None");
}

TEST_F(Objects, AnIngressUsesAServiceThatHasItsPortsOrGetsOne) {
  options_.ingress = {"example.com", "tls", {{"class", "nginx"}}};

  const JobObjects objects = Expose(R"(
services: [{name: db, ports: [53, 80]}]
ingress:
- {ports: [80], tlsEnabled: true, annotations: {class: own, more: x, armada_owner: root}}
- {ports: [2], tlsEnabled: true, certName: own-, useClusterIP: true}
- {ports: [53]})");

  ASSERT_THAT(NamesOf(objects.services), ElementsAre("db", std::string(kPod) + "-service-0"));
  EXPECT_FALSE(objects.services[1].spec().has_clusterip());
  ASSERT_EQ(objects.ingresses.size(), 3U);
  EXPECT_EQ(objects.ingresses[1].metadata().name(), std::string(kPod) + "-ingress-1");
  ExpectSame(objects.ingresses[0].spec(), fmt::format(R"(
tls: [{{hosts: [web-80-{0}.team.example.com], secretName: team-tls}}]
rules:
- host: web-80-{0}.team.example.com
  http:
    paths: [{{path: /, pathType: Prefix, backend: {{service: {{name: db, port: {{number: 80}}}}}}}}])",
                                                      kPod));
  EXPECT_THAT(Copy(objects.ingresses[0].metadata().annotations()),
              UnorderedElementsAre(Pair("class", "nginx"), Pair("more", "x"),
                                   Pair("armada_owner", "ada"), Pair("armada_jobset_id", "s")));
  EXPECT_EQ(objects.ingresses[1].spec().tls(0).secretname(), "own-tls");
  EXPECT_THAT(ToJson(objects.ingresses[1]), HasSubstr("-service-0"));
  EXPECT_THAT(objects.ingresses[2].spec().tls(), IsEmpty());
}

TEST_F(Objects, ANameThatIsNoLabelValueStaysWholeInTheVariable) {
  assignment_.set_queue("Team A");

  const JobObjects objects = Expose("services: [{ports: [80]}]");

  const std::string label = objects.metadata.labels().at("armada_queue_id");
  EXPECT_EQ(label, LabelValue("Team A"));
  EXPECT_EQ(objects.services[0].spec().selector().at("armada_queue_id"), label);
  EXPECT_THAT(VariablesOf(objects.spec.containers(0)), Contains(Pair("ARMADA_QUEUE", "Team A")));
}

TEST(LabelValue, KeepsWhatIsValidAndNeverChanges) {
  EXPECT_EQ(LabelValue("a-B_c.9"), "a-B_c.9");
  EXPECT_EQ(LabelValue(std::string(63, 'a')), std::string(63, 'a'));
  EXPECT_EQ(LabelValue(std::string(64, 'a')).size(), 63U);
  // Live pods carry these, so they must outlast an upgrade.
  EXPECT_EQ(LabelValue("Team A"), "Team-A-c71e3a85576c6eff");
  EXPECT_EQ(LabelValue("-"), "af63a04c86018698");
}

RC_GTEST_PROP(LabelValue, IsValidAndKeepsTextsApart, (const std::string& a, const std::string& b)) {
  const std::regex valid("(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?");
  RC_ASSERT(std::regex_match(LabelValue(a), valid));
  RC_ASSERT(LabelValue(a).size() <= 63U);
  RC_ASSERT((LabelValue(a) == LabelValue(b)) == (a == b));
}

}  // namespace
}  // namespace armada
