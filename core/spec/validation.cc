// The validators that job_spec.h declares.

#include <algorithm>
#include <cmath>
#include <set>

#include "core/base/text.h"
#include "core/spec/annotations.h"
#include "core/spec/array.h"
#include "core/spec/dependencies.h"
#include "core/spec/gang.h"
#include "core/spec/job_spec.h"
#include "core/spec/kubernetes_names.h"
#include "core/spec/limits.h"
#include "core/spec/problems.h"
#include "core/spec/resources.h"
#include "core/spec/retries.h"
#include "core/spec/runtimes.h"
#include "core/spec/workspace.h"

namespace armada {
namespace {

using Job = api::JobSubmitRequestItem;

constexpr std::size_t kMaxNameBytes = 253;
constexpr std::size_t kMaxJobSetIdBytes = 1023;
constexpr std::int64_t kMaxPort = 65535;
constexpr std::size_t kMaxStrictPodBytes = 65535;
constexpr std::int64_t kMaxStrictGraceSeconds = 300;

// Protobuf writes other bytes into Armada's string fields, but will not read them back.
Verdict CheckUtf8(std::string_view field, std::string_view text) {
  if (IsUtf8(text)) return std::nullopt;
  return Refuse(field, "'{}' is not UTF-8; convert it", Excerpt(text));
}

Verdict CheckText(std::string_view field, std::string_view text, std::size_t max_bytes) {
  if (text.size() <= max_bytes) return CheckUtf8(field, text);
  return Refuse(field, "'{}' is {} bytes long, over the limit of {}; shorten it", Excerpt(text, 30),
                text.size(), max_bytes);
}

Verdict CheckName(std::string_view field, std::string_view name) {
  if (name.empty()) return Refuse(field, "the name is empty; give one");
  RETURN_IF_PROBLEM(CheckText(field, name, kMaxNameBytes));
  if (Printable(name) == name) return std::nullopt;
  return Refuse(field, "'{}' has a control character; remove it", Excerpt(name));
}

// The job around the pod.

Verdict CheckLabel(std::string_view key, std::string_view value) {
  RETURN_IF_PROBLEM(CheckUtf8("", key));
  return CheckUtf8("", value);
}

Verdict CheckAnnotation(std::string_view key, std::string_view value) {
  RETURN_IF_PROBLEM(CheckLabel(key, value));
  if (key == annotation::kPriceBand) {
    if (value.size() == 1 && value.find_first_of("ABCDEFGHabcdefgh") == 0) return std::nullopt;
    return Refuse("", "'{}' is not a price band; use a letter from A to H", Excerpt(value));
  }
  if (!key.starts_with(annotation::kOwnPrefix)) return std::nullopt;
  if (key == annotation::kName) return CheckName("", value);
  if (key == annotation::kRuntime) {
    if (ParseRuntime(value)) return std::nullopt;
    return Refuse("",
                  "'{}' is not a runtime; write process, container or kubernetes, or if the daemon "
                  "is older than the client, run `armadactl daemon restart`",
                  Excerpt(value));
  }
  // The rest are judged with the job's other annotations.
  if (std::ranges::count(annotation::kOwn, key) > 0) return std::nullopt;
  const std::vector<std::string> known(annotation::kOwn.begin(), annotation::kOwn.end());
  return Refuse("",
                "unknown annotation; this version has {}, so check the spelling, or if the daemon "
                "is older than the client, run `armadactl daemon restart`",
                Closest(key, known).value_or(Join(known, ", ")));
}

Verdict CheckMetadata(const Job& job, Strictness strictness) {
  if (strictness == Strictness::kStrict && job.namespace_().empty()) {
    return Refuse("namespace", "Armada needs a namespace; add one, such as 'namespace: default'");
  }
  if (!std::isfinite(job.priority())) {
    return Refuse("priority", "{} is not a priority; use a finite number", job.priority());
  }
  RETURN_IF_PROBLEM(CheckUtf8("namespace", job.namespace_()));
  RETURN_IF_PROBLEM(CheckUtf8("externalJobUri", job.external_job_uri()));
  RETURN_IF_PROBLEM(CheckText("clientId", job.client_id(), kMaxClientIdBytes));
  RETURN_IF_PROBLEM(CheckEntries("labels", job.labels(), CheckLabel));
  RETURN_IF_PROBLEM(CheckEntries("annotations", job.annotations(), CheckAnnotation));
  RETURN_IF_PROBLEM(ValidateGang(job));
  RETURN_IF_PROBLEM(ValidateArray(job));
  RETURN_IF_PROBLEM(ValidateDependencies(job));
  RETURN_IF_PROBLEM(ValidateWorkspace(job));
  return ValidateRetries(job);
}

Verdict CheckHasOnePod(const Job& job) {
  if (job.has_pod_spec() && !job.pod_specs().empty()) {
    return Refuse("podSpecs", "the job has both podSpec and podSpecs; keep one");
  }
  if (job.pod_specs_size() > 1) {
    return Refuse("podSpecs[1]",
                  "a job has one pod; make each pod a job, and a gang of them if "
                  "they must start together");
  }
  if (job.has_pod_spec() || !job.pod_specs().empty()) return std::nullopt;
  return Refuse("podSpec", "the job has no pod; add podSpec, with its containers inside it");
}

// Ports.

Verdict CheckPort(std::int64_t port) {
  if (port >= 1 && port <= kMaxPort) return std::nullopt;
  return Refuse("", "{} is not a port; use a number from 1 to {}", port, kMaxPort);
}

Verdict CheckNewPort(std::int64_t port, std::set<std::int64_t>& seen) {
  if (seen.insert(port).second) return CheckPort(port);
  return Refuse("", "port {} is listed twice in this job; remove one", port);
}

Verdict CheckExposure(const Job& job) {
  std::set<std::int64_t> seen;
  RETURN_IF_PROBLEM(CheckEach("ingress", job.ingress(), [&](const auto& ingress) -> Verdict {
    if (ingress.ports().empty())
      return Refuse("ports", "the ingress has no port; list at least one");
    return CheckEach("ports", ingress.ports(),
                     [&](std::int64_t port) { return CheckNewPort(port, seen); });
  }));
  return CheckEach("services", job.services(), [](const api::ServiceConfig& service) {
    return CheckEach("ports", service.ports(), CheckPort);
  });
}

// Containers.

Verdict CheckNoNul(std::string_view text) {
  if (text.find('\0') == std::string_view::npos) return std::nullopt;
  return Refuse("", "'{}' has a NUL byte, which no program can be given; remove it", Excerpt(text));
}

Verdict CheckVariable(const k8s::EnvVar& variable) {
  if (variable.name().empty()) return Refuse("name", "the variable has no name; give it one");
  if (variable.name().find('=') != std::string::npos) {
    return Refuse("name", "'{}' has '=' in it; put what follows under 'value'",
                  Excerpt(variable.name()));
  }
  RETURN_IF_PROBLEM(Inside("name", CheckNoNul(variable.name())));
  return Inside("value", CheckNoNul(variable.value()));
}

// A misspelt sidecar would be an init container that never ends.
Verdict CheckInitRestartPolicy(const k8s::Container& container) {
  const std::string& policy = container.restartpolicy();
  if (policy.empty() || policy == "Always" || policy == "OnFailure" || policy == "Never") {
    return std::nullopt;
  }
  return Refuse("restartPolicy",
                "'{}' is not a restart policy; write Always for a sidecar, or remove it",
                Excerpt(policy));
}

Verdict CheckContainers(const k8s::PodSpec& pod) {
  if (pod.containers().empty()) {
    return Refuse("containers", "the pod has no containers; list at least one");
  }
  std::set<std::string_view> names;
  std::set<std::int64_t> ports;
  const auto check = [&](const k8s::Container& container) -> Verdict {
    if (!container.name().empty() && !names.insert(container.name()).second) {
      return Refuse("name", "two containers are called '{}'; rename one",
                    Excerpt(container.name()));
    }
    // No check may refuse a plain word: see outline.h.
    RETURN_IF_PROBLEM(CheckEach("command", container.command(), CheckNoNul));
    RETURN_IF_PROBLEM(CheckEach("args", container.args(), CheckNoNul));
    RETURN_IF_PROBLEM(Inside("workingDir", CheckNoNul(container.workingdir())));
    RETURN_IF_PROBLEM(CheckEach("env", container.env(), CheckVariable));
    return CheckEach("ports", container.ports(), [&](const k8s::ContainerPort& port) {
      return Inside("containerPort", CheckNewPort(port.containerport(), ports));
    });
  };
  RETURN_IF_PROBLEM(CheckEach("containers", pod.containers(), check));
  RETURN_IF_PROBLEM(CheckEach("initContainers", pod.initcontainers(), check));
  return CheckEach("initContainers", pod.initcontainers(), CheckInitRestartPolicy);
}

// Node affinity and tolerations.

Verdict CheckLabelKey(std::string_view key) {
  if (IsLabelKey(key)) return std::nullopt;
  return Refuse("key", "'{}' is not a label's name; write one such as zone or example.com/zone",
                Excerpt(key));
}

Verdict CheckLabelValue(std::string_view value) {
  if (value.empty() || IsLabelWord(value)) return std::nullopt;
  return Refuse("",
                "'{}' is not a label's value; use up to {} letters and digits, with '-', '_' "
                "or '.' between them",
                Excerpt(value), kMaxLabelBytes);
}

Verdict CheckLabelRequirement(const k8s::NodeSelectorRequirement& requirement) {
  const std::string& op = requirement.operator_();
  const int count = requirement.values_size();
  if (op == "In" || op == "NotIn") {
    if (count == 0) return Refuse("values", "{} has nothing to compare with; list a value", op);
  } else if (op == "Exists" || op == "DoesNotExist") {
    if (count != 0) return Refuse("values", "{} takes no values; remove them", op);
  } else if (op == "Gt" || op == "Lt") {
    if (count != 1 || !ParseInt(requirement.values(0))) {
      return Refuse("values", "{} compares with one whole number; list exactly one", op);
    }
  } else {
    return Refuse("operator",
                  "'{}' is not an operator; write In, NotIn, Exists, DoesNotExist, Gt or Lt",
                  Excerpt(op));
  }
  RETURN_IF_PROBLEM(CheckLabelKey(requirement.key()));
  return CheckEach("values", requirement.values(), CheckLabelValue);
}

Verdict CheckFieldRequirement(const k8s::NodeSelectorRequirement& requirement) {
  if (requirement.operator_() != "In" && requirement.operator_() != "NotIn") {
    return Refuse("operator", "'{}' cannot compare a field; write In or NotIn",
                  Excerpt(requirement.operator_()));
  }
  if (requirement.values_size() == 1) return std::nullopt;
  return Refuse("values", "a field is compared with one value; list exactly one");
}

Verdict CheckNodeAffinity(const k8s::NodeAffinity& affinity, Strictness strictness) {
  if (strictness == Strictness::kStrict &&
      !affinity.preferredduringschedulingignoredduringexecution().empty()) {
    return Refuse("preferredDuringSchedulingIgnoredDuringExecution",
                  "Armada refuses preferred node affinity; remove it, or make it required");
  }
  return CheckEach("requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms",
                   affinity.requiredduringschedulingignoredduringexecution().nodeselectorterms(),
                   [](const k8s::NodeSelectorTerm& term) -> Verdict {
                     RETURN_IF_PROBLEM(CheckEach("matchExpressions", term.matchexpressions(),
                                                 CheckLabelRequirement));
                     return CheckEach("matchFields", term.matchfields(), CheckFieldRequirement);
                   });
}

Verdict CheckToleration(const k8s::Toleration& toleration) {
  const std::string& op = toleration.operator_();
  const std::string& effect = toleration.effect();
  if (!op.empty() && op != "Equal" && op != "Exists") {
    return Refuse("operator", "'{}' is not an operator; write Equal or Exists", Excerpt(op));
  }
  if (!toleration.key().empty()) {
    RETURN_IF_PROBLEM(CheckLabelKey(toleration.key()));
  } else if (op != "Exists") {
    return Refuse("key", "there is no key; give one, or write 'operator: Exists' for every taint");
  }
  if (op == "Exists" && !toleration.value().empty()) {
    return Refuse("value", "Exists takes no value; remove it, or write 'operator: Equal'");
  }
  RETURN_IF_PROBLEM(Inside("value", CheckLabelValue(toleration.value())));
  if (!effect.empty() && effect != "NoSchedule" && effect != "PreferNoSchedule" &&
      effect != "NoExecute") {
    return Refuse("effect",
                  "'{}' is not an effect; write NoSchedule, PreferNoSchedule or NoExecute",
                  Excerpt(effect));
  }
  if (toleration.has_tolerationseconds() && effect != "NoExecute") {
    return Refuse("tolerationSeconds", "this needs 'effect: NoExecute'; add that, or remove this");
  }
  return std::nullopt;
}

// The pod as a whole.

// Only the server knows which classes there are.
Verdict CheckPriorityClass(std::string_view name, Strictness strictness) {
  if (name.empty() || name == "armada-default" || name == "armada-preemptible" ||
      name == "armada-resilient") {
    return std::nullopt;
  }
  if (strictness == Strictness::kStrict) {
    return Refuse("priorityClassName",
                  "'{}' is not one of Armada's default classes; write armada-default, "
                  "armada-preemptible or armada-resilient",
                  Excerpt(name));
  }
  if (IsDnsName(name) || IsLabelWord(name)) return std::nullopt;
  return Refuse("priorityClassName",
                "'{}' is not a priority class's name; write one such as armada-default",
                Excerpt(name));
}

Verdict CheckTimes(const k8s::PodSpec& pod, Strictness strictness) {
  constexpr std::string_view kGrace = "terminationGracePeriodSeconds";
  const std::int64_t grace = pod.terminationgraceperiodseconds();
  if (grace < 0) return Refuse(kGrace, "{} is negative; use 0 or more", grace);
  if (strictness == Strictness::kStrict && grace > kMaxStrictGraceSeconds) {
    return Refuse(kGrace, "{} is over Armada's limit of {}; lower it", grace,
                  kMaxStrictGraceSeconds);
  }
  if (pod.has_activedeadlineseconds() && pod.activedeadlineseconds() <= 0) {
    return Refuse("activeDeadlineSeconds",
                  "{} leaves no time to run; use 1 or more, or remove it for no deadline",
                  pod.activedeadlineseconds());
  }
  return std::nullopt;
}

Verdict CheckPod(const k8s::PodSpec& pod, Strictness strictness) {
  if (strictness == Strictness::kStrict && pod.ByteSizeLong() > kMaxStrictPodBytes) {
    return Refuse("",
                  "the pod is {} bytes, over Armada's limit of {}; move scripts and data to files",
                  pod.ByteSizeLong(), kMaxStrictPodBytes);
  }
  RETURN_IF_PROBLEM(CheckContainers(pod));
  RETURN_IF_PROBLEM(Inside("affinity.nodeAffinity",
                           CheckNodeAffinity(pod.affinity().nodeaffinity(), strictness)));
  RETURN_IF_PROBLEM(CheckEach("tolerations", pod.tolerations(), CheckToleration));
  RETURN_IF_PROBLEM(ValidateResources(pod, strictness));
  RETURN_IF_PROBLEM(CheckPriorityClass(pod.priorityclassname(), strictness));
  return CheckTimes(pod, strictness);
}

Verdict CheckSize(const Job& job, std::size_t bytes) {
  if (bytes <= kMaxJobBytes) return std::nullopt;
  return Refuse(PodField(job),
                "the job is {} bytes, over the limit of {}; move scripts and data to files", bytes,
                HumanBytes(kMaxJobBytes));
}

// Defaults must leave a job valid. They grow it most, under tenfold, by naming empty containers.
Verdict CheckSizeWithDefaults(const Job& job, std::size_t bytes) {
  if (bytes < kMaxJobBytes / 16) return std::nullopt;
  Job defaulted = job;
  ApplyDefaults(defaulted);
  return CheckSize(job, defaulted.ByteSizeLong());
}

}  // namespace

std::optional<Problem> ValidateJob(const Job& job, Strictness strictness) {
  const std::size_t bytes = job.ByteSizeLong();
  RETURN_IF_PROBLEM(CheckHasOnePod(job));
  RETURN_IF_PROBLEM(CheckSize(job, bytes));
  RETURN_IF_PROBLEM(CheckMetadata(job, strictness));
  RETURN_IF_PROBLEM(Inside(PodField(job), CheckPod(PodOf(job), strictness)));
  RETURN_IF_PROBLEM(CheckExposure(job));
  return CheckSizeWithDefaults(job, bytes);
}

std::optional<Problem> ValidateQueueName(std::string_view name) { return CheckName("queue", name); }

std::optional<Problem> ValidateJobSetId(std::string_view id) {
  if (id.empty()) return Refuse("jobSetId", "the job set has no name; give it one");
  return CheckText("jobSetId", id, kMaxJobSetIdBytes);
}

}  // namespace armada
