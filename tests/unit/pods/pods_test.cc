// The Kubernetes executor's decisions. tests/cluster/test_pods.py has it carry them out.

#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include "core/config/section.h"
#include "daemon/kubernetes/objects/names.h"
#include "daemon/kubernetes/runtime/pod_checks.h"
#include "daemon/kubernetes/runtime/pod_outcome.h"
#include "daemon/kubernetes/runtime/turnstile.h"

namespace armada {
namespace {

using std::chrono::minutes;
using std::chrono::seconds;
using testing::ElementsAre;
using testing::HasSubstr;
using Kind = Halt::Kind;

constexpr Time kCreated{seconds(1000)};

template <typename Message>
Message Parsed(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(text, &message)) << text;
  return message;
}

// Made at 1000, on node n, with the container "main".
k8s::Pod Pod(const std::string& status, const std::string& more = "") {
  return Parsed<k8s::Pod>(
      "metadata { creationTimestamp { seconds: 1000 } } "
      "spec { nodeName: 'n' terminationGracePeriodSeconds: 10 containers { name: 'main' "
      "resources { limits { key: 'memory' value { string: '32Mi' } } } } } "
      "status { " +
      status + " } " + more);
}

// Pieces of a status.

std::string Phase(const std::string& phase) {
  return fmt::format("phase: '{}' startTime {{ seconds: 1000 }} ", phase);
}
std::string Main(const std::string& state, const std::string& name = "main") {
  return fmt::format("containerStatuses {{ name: '{}' state {{ {} }} }} ", name, state);
}
std::string Init(const std::string& state, const std::string& name = "init") {
  return fmt::format("initContainerStatuses {{ name: '{}' state {{ {} }} }} ", name, state);
}
std::string Ended(int code, const std::string& reason = "Error", const std::string& message = "",
                  int at = 1010) {
  return fmt::format(
      "terminated {{ exitCode: {} reason: '{}' message: '{}' startedAt {{ seconds: 1001 }} "
      "finishedAt {{ seconds: {} }} }}",
      code, reason, message, at);
}
std::string Waits(const std::string& reason, const std::string& message = "") {
  return fmt::format("waiting {{ reason: '{}' message: '{}' }}", reason, message);
}
std::string Disrupted(const std::string& reason, int at = 1005) {
  return fmt::format(
      "conditions {{ type: 'DisruptionTarget' status: 'True' reason: '{}' message: 'drained' "
      "lastTransitionTime {{ seconds: {} }} }} ",
      reason, at);
}
std::string Deleted(int due, int grace) {
  return fmt::format(
      "metadata {{ deletionTimestamp {{ seconds: {} }} deletionGracePeriodSeconds: {} }}", due,
      grace);
}
constexpr const char* kRunning = "running { startedAt { seconds: 1001 } }";
constexpr const char* kNeverMade = "terminated { exitCode: 137 reason: 'ContainerStatusUnknown' }";
constexpr const char* kExpired = "reason: 'DeadlineExceeded' ";
constexpr const char* kWithInit = "spec { initContainers { name: 'init' } }";
constexpr const char* kWithSidecar =
    "spec { initContainers { name: 'init' restartPolicy: 'Always' } }";
constexpr const char* kWithSecond = "spec { containers { name: 'second' } }";

k8s::Event Warning(const std::string& reason, const std::string& message, int at = 1001) {
  return Parsed<k8s::Event>(
      fmt::format("type: 'Warning' reason: '{}' message: '{}' lastTimestamp {{ seconds: {} }}",
                  reason, message, at));
}

// "CAUSE[ code][ attempted][ subcategory]: message"
std::string Told(const v1::Outcome& outcome) {
  return fmt::format("{}{}{}{}: {}", v1::Cause_Name(outcome.cause()).substr(6),
                     outcome.has_exit_code() ? fmt::format(" {}", outcome.exit_code()) : "",
                     outcome.attempted() ? " attempted" : "",
                     outcome.subcategory().empty() ? "" : " " + outcome.subcategory(),
                     outcome.message());
}

struct OutcomeCase {
  const char* name;
  k8s::Pod pod;
  PodHistory history;
  const char* want;  // The start of what is told.
};

void ExpectOutcomes(const std::vector<OutcomeCase>& cases) {
  for (const OutcomeCase& c : cases) {
    EXPECT_THAT(Told(OutcomeOf(c.pod, c.history)), testing::StartsWith(c.want)) << c.name;
  }
}

TEST(PodOutcome, FollowsFromTheContainers) {
  const std::string failed = Phase("Failed");
  ExpectOutcomes({
      {"success", Pod(Phase("Succeeded") + Main(Ended(0))), {}, "EXITED 0: "},
      {"code", Pod(failed + Main(Ended(3))), {}, "EXITED 3: exited with code 3"},
      {"termination message",
       Pod(failed + Main(Ended(3, "Error", "no\\x1b disk\\n"))),
       {},
       "EXITED 3: exited with code 3: no\\x1b disk"},
      {"memory",
       Pod(failed + Main(Ended(137, "OOMKilled"))),
       {},
       "OUT_OF_MEMORY 137: out of memory (OOM): killed for passing its limit of 32Mi"},
      {"only a child was killed",
       Pod(Phase("Succeeded") + Main(Ended(0, "OOMKilled"))),
       {},
       "EXITED 0"},
      {"no program",
       Pod(failed + Main(Ended(128, "StartError", "executable file not found"))),
       {},
       "FAILED_TO_START 127: failed to start: executable"},
      {"no permission",
       Pod(failed + Main(Ended(128, "StartError", "permission denied"))),
       {},
       "FAILED_TO_START 126"},
      {"init",
       Pod(failed + Init(Ended(4)) + Main(kNeverMade), kWithInit),
       {},
       "EXITED 4: container init: exited with code 4"},
      {"a sidecar fails nothing",
       Pod(failed + Init(Ended(143, "Error", "", 1005)) + Main(Ended(2)), kWithSidecar),
       {},
       "EXITED 2: container main"},
      {"the first to fail",
       Pod(failed + Main(Ended(1)) + Main(Ended(2, "Error", "", 1005), "second"), kWithSecond),
       {},
       "EXITED 2: container second"},
      {"a reboot", Pod(failed + Main(Ended(255, "Unknown"))), {}, "LOST pod-missing"},
  });
}

TEST(PodOutcome, TellsWhatTheClusterDid) {
  const std::string failed = Phase("Failed");
  const std::string no_room = failed + "reason: 'OutOfcpu' message: 'Pod was rejected: full'";
  ExpectOutcomes({
      {"deadline",
       Pod(failed + kExpired + Main(Ended(0)), "spec { activeDeadlineSeconds: 5 }"),
       {},
       "DEADLINE_EXCEEDED: deadline exceeded: stopped at its time limit of 5"},
      {"pressure",
       Pod(failed + "reason: 'Evicted' message: 'low on disk'" + Main(Ended(137))),
       {},
       "EVICTED 137: evicted: low on disk"},
      {"shutdown",
       Pod(failed + Disrupted("TerminationByKubelet") + Main(Ended(143))),
       {},
       "EVICTED 143: evicted: drained"},
      {"exit 0 on being deleted",
       Pod(Phase("Succeeded") + Disrupted("EvictionByEvictionAPI") + Main(Ended(0))),
       {.deleted = true},
       "EVICTED externally-deleted: evicted: its pod was deleted: drained"},
      {"vanished", Pod(Phase("Running") + Main(kRunning)), {}, "EVICTED externally-deleted"},
      {"no room", Pod(no_room), {.attempt = 1}, "RETURNED: its node refused it (OutOfcpu)"},
      {"never any room", Pod(no_room), {.attempt = 6}, "RETURNED attempted"},
      {"refused after it ran", Pod(no_room), {.started = true}, "EVICTED"},
      {"wrong node",
       Pod(failed + "reason: 'NodeAffinity' message: 'Pod was rejected: no'"),
       {},
       "RETURNED attempted"},
  });
}

TEST(PodOutcome, ALeaseIsReturnedOnlyIfNothingCanHaveRun) {
  const auto halted = [](Kind kind, bool deleted = true) {
    return PodHistory{.halt = Halt{kind, "why"}, .deleted = deleted};
  };
  const k8s::Pod confirmed = Pod(Phase("Failed") + Main(kNeverMade));
  const k8s::Pod silent = Pod(Phase("Pending") + Main(Waits("ContainerCreating")));
  const k8s::Pod ran = Pod(Phase("Succeeded") + Main(Ended(0)));
  ExpectOutcomes({
      {"never made", {}, halted(Kind::kReturn), "RETURNED attempted: why"},
      {"never seen", Pod("phase: 'Pending'"), halted(Kind::kReturnUntried), "RETURNED: why"},
      {"confirmed", confirmed, halted(Kind::kReturn), "RETURNED attempted: why"},
      {"not confirmed", silent, halted(Kind::kReturn), "LOST stuck-terminating"},
      {"started meanwhile", ran, halted(Kind::kReturn), "LOST issue-handler-error"},
      {"node gone before", Pod(""), halted(Kind::kNodeGone), "RETURNED: why"},
      {"node gone after", silent, halted(Kind::kNodeGone), "LOST pod-missing: lost: why"},
      {"fail", confirmed, halted(Kind::kFail), "FAILED_TO_START: failed to start: why"},
      {"stop", Pod(Phase("Failed") + kExpired + Main(Ended(143))), halted(Kind::kStop, false),
       "STOPPED 143"},
      {"exit 0 on being stopped", Pod(Phase("Failed") + kExpired + Main(Ended(0))),
       halted(Kind::kStop, false), "STOPPED: "},
      {"done before the stop", ran, halted(Kind::kStop, false), "EXITED 0"},
  });
}

TEST(PodStatus, ADeletionThatIsTooCloseToCallInterruptedThePod) {
  const std::string done = Phase("Succeeded") + Main(Ended(0));  // At 1010.

  EXPECT_FALSE(WasInterruptedByDeletion(Pod(done)));
  EXPECT_FALSE(WasInterruptedByDeletion(Pod(done, Deleted(1100, 0))));
  EXPECT_FALSE(WasInterruptedByDeletion(Pod(done + Disrupted("x", 1012), Deleted(1012, 0))));
  EXPECT_TRUE(WasInterruptedByDeletion(Pod(done + Disrupted("x", 1009), Deleted(1100, 0))));
  EXPECT_TRUE(WasInterruptedByDeletion(Pod(done, Deleted(1012, 0))));
  EXPECT_TRUE(WasInterruptedByDeletion(Pod(done, Deleted(1100, 95))));
  EXPECT_TRUE(WasInterruptedByDeletion(Pod(Phase("Running"), Deleted(1100, 0))));
}

TEST(PodStatus, SaysWhatHoldsUpAStart) {
  const std::string pending = Phase("Pending");
  const std::vector events = {Warning("FailedMount", "new", 1009), Warning("Other", "old", 1002)};

  EXPECT_EQ(WaitingReason(Pod(pending + Main(Waits("ContainerCreating"))), {}), "");
  EXPECT_EQ(WaitingReason(Pod(pending + Main(Waits("ContainerCreating"))), events),
            "FailedMount: new");
  EXPECT_EQ(WaitingReason(Pod(pending + Main(Waits("ErrImagePull", "no"))), events),
            "ErrImagePull: no");
  EXPECT_EQ(WaitingReason(Pod(pending + Init(Ended(0)), kWithInit), events), "");
  EXPECT_EQ(WaitingReason(Pod(Phase("Running") + Main(kRunning)), events), "");
}

TEST(PodStatus, AnIngressWinsOverANodePort) {
  const Companions made{
      {Parsed<k8s::Service>("spec { type: 'NodePort' ports { port: 81 nodePort: 30001 } "
                            "ports { port: 80 nodePort: 30000 } }"),
       Parsed<k8s::Service>("spec { type: 'ClusterIP' ports { port: 82 } }")},
      {Parsed<networkingv1::Ingress>("spec { rules { host: 'web' ingressRuleValue { http { paths { "
                                     "backend { service { port { number: 80 } } } } } } } }")}};
  std::vector<std::string> found;
  for (const auto& each : AddressesOf(Pod("hostIP: 'fd00::1'"), made)) {
    found.push_back(fmt::format("{} {}", each.port(), each.address()));
  }
  EXPECT_THAT(found, ElementsAre("80 web", "81 [fd00::1]:30001"));
}

TEST(PendingPods, AreGivenUpOnAsArmadaDoes) {
  struct Case {
    const char* name;
    k8s::Pod pod;
    std::vector<k8s::Event> events;
    Duration after;
    Kind want;
  };
  const std::string pending = Phase("Pending");
  const k8s::Pod pulling = Pod(pending + Main(Waits("ImagePullBackOff")));
  const k8s::Event absent =
      Warning("Failed", "Failed to pull image x: failed to pull and unpack image x");
  const std::vector<Case> cases = {
      {"bad name", Pod(pending + Main(Waits("InvalidImageName"))), {}, seconds(0), Kind::kFail},
      {"bad name behind an init container",
       Pod(pending + Init(Waits("InvalidImageName")) + Main(Waits("PodInitializing")), kWithInit),
       {},
       seconds(0),
       Kind::kFail},
      {"no such image", pulling, {absent}, seconds(90), Kind::kFail},
      {"slow registry", pulling, {}, minutes(15), Kind::kReturn},
      {"slow registry of an init container",
       Pod(pending + Init(Waits("ErrImagePull")) + Main(Waits("PodInitializing")), kWithInit),
       {},
       minutes(15),
       Kind::kReturn},
      {"a warning", pulling, {Warning("FailedMount", "no")}, minutes(5), Kind::kReturn},
      {"no room at first",
       pulling,
       {Warning("x", "0/3 nodes are available")},
       minutes(15),
       Kind::kReturn},
      {"any other wait", Pod(pending + Main(Waits("Odd"))), {}, minutes(5), Kind::kReturn},
      {"no updates", Pod("phase: 'Pending'"), {}, minutes(5), Kind::kReturn},
      {"no node", Pod("", "spec { nodeName: '' }"), {}, minutes(5), Kind::kReturnUntried},
      {"slow init container",
       Pod(pending + Init(kRunning) + Main(Waits("PodInitializing")), kWithInit),
       {},
       minutes(5),
       Kind::kFail},
      {"one of two has started",
       Pod(pending + Main(kRunning) + Main(Waits("Odd"), "second"), kWithSecond),
       {},
       minutes(5),
       Kind::kFail},
  };
  const PendingPodChecks checks = KubernetesSettings().pending;
  for (const Case& c : cases) {
    const auto kind_at = [&](Duration age) {
      const std::optional<Halt> halt = CheckPending(checks, c.pod, c.events, kCreated + age);
      return halt ? std::optional(halt->kind) : std::nullopt;
    };
    EXPECT_EQ(kind_at(c.after + seconds(2)), c.want) << c.name;
    if (c.after == seconds(0)) continue;
    EXPECT_EQ(kind_at(c.after - seconds(2)), std::nullopt) << c.name;
  }
}

TEST(PendingPods, AnInitContainerWithNoDeadlineMayTakeItsTime) {
  PendingPodChecks checks = KubernetesSettings().pending;
  checks.deadline_for_init_containers = {};
  const k8s::Pod pod =
      Pod(Phase("Pending") + Init(kRunning) + Main(Waits("PodInitializing")), kWithInit);

  EXPECT_EQ(CheckPending(checks, pod, {}, kCreated + minutes(600)), std::nullopt);
}

TEST(Deadlines, AllowForTheGraceAndAMargin) {
  const k8s::Pod pod = Pod(Phase("Running"), "spec { activeDeadlineSeconds: 60 }");
  const k8s::Pod vast = Pod(Phase("Running"),
                            "spec { activeDeadlineSeconds: 9000000000000000000 "
                            "terminationGracePeriodSeconds: 9000000000000000000 }");

  EXPECT_FALSE(CheckDeadline(pod, seconds(30), kCreated + seconds(100)));
  EXPECT_TRUE(CheckDeadline(pod, seconds(30), kCreated + seconds(101)));
  EXPECT_FALSE(CheckDeadline(vast, seconds(30), kCreated + minutes(600)));
  EXPECT_FALSE(CheckDeadline(Pod(Phase("Running")), seconds(30), kCreated + minutes(600)));
}

TEST(Refusals, FailOrReturnOrAreTriedAgain) {
  struct Case {
    KubeReply reply;
    std::optional<Kind> want;
  };
  const std::vector<Case> cases = {
      {{422, "Invalid", "spec.containers[0].name"}, Kind::kFail},
      {{403, "Forbidden", "exceeded quota"}, Kind::kFail},
      {{404, "NotFound", "namespaces \"a\" not found"}, Kind::kFail},
      {{400, "", "admission webhook \"a\" denied the request"}, Kind::kFail},
      {{500, "", "admission webhook \"a\" denied the request"}, Kind::kFail},
      {{400, "BadRequest", "odd"}, Kind::kReturn},
      {{500, "InternalError", "failed calling webhook"}, std::nullopt},
      {{409, "Conflict", "Operation cannot be fulfilled on resourcequotas"}, std::nullopt},
      {{403, "Forbidden", "status unknown for quota: a"}, std::nullopt},
      {{429, "TooManyRequests", ""}, std::nullopt},
      {{401, "Unauthorized", ""}, std::nullopt},
      {{0, "", "connection refused"}, std::nullopt},
  };
  const KubernetesSettings settings;
  for (const Case& c : cases) {
    const std::optional<Halt> halt = JudgeRefusal(c.reply, "its pod", settings.fatal_refusals);
    EXPECT_EQ(halt ? std::optional(halt->kind) : std::nullopt, c.want)
        << c.reply.code << c.reply.message;
  }
}

TEST(Binding, ClaimsAndAffinityBetweenPodsNeedTheScheduler) {
  for (const char* text : {"volumes { volumeSource { persistentVolumeClaim {} } }",
                           "volumes { volumeSource { ephemeral {} } }", "resourceClaims {}",
                           "affinity { podAntiAffinity {} }", "schedulerName: 'other'"}) {
    EXPECT_TRUE(NeedsScheduler(Parsed<k8s::PodSpec>(text))) << text;
  }
  EXPECT_FALSE(NeedsScheduler(Parsed<k8s::PodSpec>(
      "volumes { volumeSource { emptyDir {} } } affinity { nodeAffinity {} }")));
}

constexpr Id kJob{1, 2};
constexpr Id kRun{3, 4};

JobObjects Objects() {
  JobObjects objects;
  objects.metadata.set_name(PodNameOf(kJob));
  objects.metadata.set_namespace_("team");
  objects.metadata.set_uid("uid");
  (*objects.metadata.mutable_labels())[std::string(object_label::kJobId)] = kJob.Ulid();
  (*objects.metadata.mutable_labels())[std::string(object_label::kRunId)] = kRun.Uuid();
  return objects;
}

TEST(PodRecord, IsItsOwnersAlone) {
  k8s::Pod pod = RecordedPod(Objects(), "east");

  EXPECT_EQ(RunOf(pod, "east"), kRun);
  EXPECT_EQ(RunOf(pod, "west"), std::nullopt);
  pod.mutable_metadata()->set_name("a-copy");
  EXPECT_EQ(RunOf(pod, "east"), std::nullopt);
}

TEST(PodRecord, CannotBeWrittenByTheJob) {
  JobObjects with_service = Objects();
  with_service.services.push_back(Parsed<k8s::Service>("metadata { name: 's' }"));
  JobObjects forged = Objects();
  *forged.metadata.mutable_annotations() =
      RecordedPod(with_service, "east").metadata().annotations();
  (*forged.metadata.mutable_annotations())["armadactl/halt"] = "return: again";
  (*forged.metadata.mutable_labels())["armadactl/owner"] = "west";

  const k8s::Pod pod = RecordedPod(forged, "east");

  EXPECT_EQ(RunOf(pod, "east"), kRun);
  EXPECT_EQ(HaltOf(pod), std::nullopt);
  EXPECT_TRUE(CompanionsOf(pod).services.empty());
}

TEST(PodRecord, KeepsCompanionsWithThePod) {
  JobObjects objects = Objects();
  objects.services = {Parsed<k8s::Service>("metadata { name: 'a' namespace: 'elsewhere' }"),
                      Parsed<k8s::Service>("metadata { name: 'b' } spec { type: 'NodePort' }")};
  objects.ingresses = {Parsed<networkingv1::Ingress>("metadata { name: 'c' }")};
  k8s::Pod pod = RecordedPod(objects, "east");
  Slim(pod);

  const Companions found = CompanionsOf(pod);

  ASSERT_EQ(found.services.size(), 2);
  ASSERT_EQ(found.ingresses.size(), 1);
  EXPECT_EQ(found.services[0].metadata().namespace_(), "team");
  EXPECT_EQ(found.services[1].spec().type(), "NodePort");
  EXPECT_EQ(RunOf(found.ingresses[0].metadata(), "east"), kRun);
  EXPECT_EQ(found.ingresses[0].metadata().ownerreferences(0).uid(), "uid");
}

TEST(Turnstile, AdmitsInOrderThoseWhoStillWait) {
  Turnstile turnstile(1);
  std::string entered;
  std::vector<Turnstile::Ticket> tickets;
  for (const char name : {'a', 'b', 'c', 'd'}) {
    tickets.push_back(turnstile.Join([&entered, name] { entered += name; }));
  }

  turnstile.Admit();
  EXPECT_EQ(entered, "a");
  tickets[1].reset();
  turnstile.Leave();
  turnstile.Admit();
  EXPECT_EQ(entered, "ac");
}

StatusOr<KubernetesSettings> Read(std::string_view text) {
  const YamlNode::Ptr node = ParseYaml(text, "f.yaml").value();
  Diagnostics diagnostics("f.yaml", /*strict=*/true);
  ConfigReader reader(diagnostics);
  KubernetesSettings settings = ReadKubernetesSettings(reader.Root(*node), "/etc");
  RETURN_IF_ERROR(reader.status());
  return settings;
}

TEST(KubernetesSettings, AListOfRulesReplacesTheDefaultOne) {
  const StatusOr<KubernetesSettings> settings = Read(R"(
    kubeconfig: kube/config
    QPS: 10000
    pendingPodChecks:
      events: [{regexp: fine, inverse: true, type: Normal, gracePeriod: 1m, action: fail}])");

  ASSERT_TRUE(settings.ok()) << settings.status();
  EXPECT_EQ(settings->kubeconfig, "/etc/kube/config");
  ASSERT_EQ(settings->pending.events.size(), 1);
  const PendingPodChecks::Rule& rule = settings->pending.events[0];
  EXPECT_TRUE(rule.matches("bad") && !rule.matches("all fine"));
  EXPECT_EQ(rule.event_type, "Normal");
  EXPECT_EQ(rule.grace, minutes(1));
  EXPECT_EQ(rule.action, PendingPodChecks::Action::kFail);
  EXPECT_EQ(settings->pending.containers.size(), KubernetesSettings().pending.containers.size());
}

TEST(KubernetesSettings, FaultsNameTheirKey) {
  for (const auto& [text, want] : std::vector<std::pair<const char*, const char*>>{
           {"{kubeconfig: a, inCluster: true}", "inCluster: kubeconfig is given too"},
           {"{binding: direct}", "binding"},
           {"{owner: a/b}", "owner: no label"},
           {"{nodeIdLabel: a/b/c}", "nodeIdLabel: 'a/b/c' is not a label's name"},
           {"{nodePoolLabel: my pool}", "nodePoolLabel: 'my pool' is not a label's name"},
           {"{podDefaults: {priorityClassName: Low}}", "priorityClassName: 'Low' is not a name"},
           {"{concurrentCreates: 0}", "concurrentCreates"},
           {"{usage: {sampleInterval: 0s}}", "usage.sampleInterval: it is zero"},
           {"{fatalPodSubmissionErrors: ['(']}", "RE2"},
           {"{pendingPodChecks: {containerStatuses: [{reasonRegexp: a}]}}", "action"},
       }) {
    EXPECT_THAT(std::string(Message(Read(text).status())), HasSubstr(want)) << text;
  }
}

}  // namespace
}  // namespace armada
