#include "daemon/server/runtime_choice.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "core/base/text.h"
#include "core/scheduler/matching.h"
#include "core/spec/annotations.h"
#include "core/spec/problems.h"
#include "core/spec/runtimes.h"
#include "core/spec/workspace.h"
#include "daemon/cluster/hub.h"
#include "daemon/server/node_facts.h"

namespace armada {
namespace {

using Item = api::JobSubmitRequestItem;

constexpr const char* kHostnameLabel = "kubernetes.io/hostname";

// Of what a machine's containers are not given, that without which a job could not do its work.
constexpr auto kEssentials = std::to_array<std::string_view>(
    {"services", "ingress", "serviceAccountName", "runtimeClassName", "resourceClaims", "envFrom",
     "volumeDevices", "secretKeyRef", "configMapKeyRef", "fileKeyRef"});

std::string ListOf(const std::set<std::string>& names) {
  return Join(std::vector<std::string>(names.begin(), names.end()), ", ");
}

bool HasAnImage(const k8s::PodSpec& pod) {
  const auto has_image = [](const k8s::Container& container) { return !container.image().empty(); };
  return std::ranges::any_of(pod.containers(), has_image) ||
         std::ranges::any_of(pod.initcontainers(), has_image);
}

Verdict CheckImages(const k8s::PodSpec& pod) {
  const auto check = [](const k8s::Container& container) -> Verdict {
    if (!container.image().empty()) return std::nullopt;
    return Refuse("image", "the job runs in containers, and this one has no image; name one");
  };
  RETURN_IF_PROBLEM(CheckEach("podSpec.containers", pod.containers(), check));
  return CheckEach("podSpec.initContainers", pod.initcontainers(), check);
}

bool SelectsNodes(const k8s::PodSpec& pod) {
  return !pod.nodeselector().empty() || pod.affinity().has_nodeaffinity();
}

}  // namespace

bool StandsAlone(const Backend& backend) {
  return backend.runs_jobs && backend.hub.Presences().empty();
}

RuntimeChoice::RuntimeChoice(const Backend& backend, bool has_context,
                             std::optional<std::string> network_user)
    : backend_(backend),
      alone_(StandsAlone(backend)),
      has_context_(has_context),
      network_user_(std::move(network_user)),
      here_(backend.runtime, has_context, network_user_),
      processes_elsewhere_(backend.runtime, /*has_context=*/false) {}

const RuntimeChoice::Fleet& RuntimeChoice::fleet() {
  if (fleet_) return *fleet_;
  Fleet& found = fleet_.emplace();
  if (alone_) return found;
  asked_ = backend_.engine.Execute([&](Engine& engine) {
    for (const Node& node : engine.db().nodes()) {
      if (!node.present) continue;
      if (IsInKubernetes(node)) {
        found.has_kubernetes = true;
        continue;
      }
      found.has_container_hosts |= (node.definition.lacks() & v1::ABILITY_CONTAINERS) == 0;
      if (!IsLocal(node.executor)) {
        found.has_machines = true;
      } else if (const std::string* hostname = FindLabel(node.definition, kHostnameLabel)) {
        found.own_hostname = *hostname;
      }
    }
  });
  return found;
}

bool RuntimeChoice::ExpectsKubernetes() {
  return fleet().has_kubernetes || (!backend_.runs_jobs && !fleet().has_machines);
}

Verdict RuntimeChoice::Choose(Item& job) {
  here_.Choose(job);
  std::optional<JobRuntime> runtime = StatedRuntime(job);
  if (runtime == JobRuntime::kKubernetes) {
    RETURN_IF_PROBLEM(CheckImages(job.pod_spec()));
    return ChooseKubernetes(
        job, *InAnnotation(annotation::kRuntime,
                           Refuse("",
                                  "no Kubernetes cluster has joined; join one, as `armadactl "
                                  "cluster join-command` says, or choose another runtime")));
  }
  if (alone_) return std::nullopt;
  if (!runtime && HasAnImage(job.pod_spec()) && (!backend_.runs_jobs || fleet().has_kubernetes)) {
    runtime = JobRuntime::kContainer;
  }
  return runtime == JobRuntime::kContainer ? ChooseContainers(job) : ChooseProcesses(job);
}

Verdict RuntimeChoice::ChooseProcesses(Item& job) {
  // A check keeps notes even of a job that it refuses.
  if (Verdict problem = ProcessRuntimeCheck(backend_.runtime, /*has_context=*/false).Add(job)) {
    return KeepHere(job, *std::move(problem));
  }
  may_leave_folder_ = may_leave_folder_ || (has_context_ && !SelectsNodes(job.pod_spec()) &&
                                            !SourceOf(job) && fleet().has_machines);
  return processes_elsewhere_.Add(job);
}

Verdict RuntimeChoice::ChooseContainers(Item& job) {
  RETURN_IF_PROBLEM(CheckImages(job.pod_spec()));
  SetRuntime(JobRuntime::kContainer, job);
  // The most that any machine would allow. Each holds a run to its own accounts as well.
  ContainerRights rights({.within_own_rights = true}, /*has_context=*/false,
                         network_user_.has_value(), /*account=*/nullptr);
  if (Verdict problem = CheckContainerJob(job, backend_.runtime.container, rights)) {
    if (ExpectsKubernetes()) return ChooseKubernetes(job, *problem);
    rights.host_paths = has_context_;
    RETURN_IF_PROBLEM(CheckContainerJob(job, backend_.runtime.container, rights));
    return KeepHere(job, *std::move(problem));
  }

  std::set<std::string> missed;
  NoteWhatNeedsKubernetes(job, missed);
  NoteUnhonouredInContainers(job.pod_spec(), missed);
  const auto essential = std::ranges::find_first_of(missed, kEssentials);
  if (essential != missed.end() && (!backend_.runs_jobs || fleet().has_kubernetes)) {
    return ChooseKubernetes(
        job, Refuse("",
                    "only Kubernetes can give the job its {}, and no cluster has joined; join one, "
                    "or do without",
                    *essential));
  }
  // A machine pulls with its own credentials, which may well do.
  if (missed.contains("imagePullSecrets") && fleet().has_kubernetes) {
    SetRuntime(JobRuntime::kKubernetes, job);
  } else if (!missed.empty() && fleet().has_container_hosts) {
    unhonoured_.merge(missed);
  }
  return std::nullopt;
}

Verdict RuntimeChoice::ChooseKubernetes(Item& job, const Problem& otherwise) {
  if (!ExpectsKubernetes()) return otherwise;
  SetRuntime(JobRuntime::kKubernetes, job);
  return std::nullopt;
}

Verdict RuntimeChoice::KeepHere(Item& job, Problem elsewhere) {
  if (!has_context_ || !fleet().own_hostname) return elsewhere;
  RETURN_IF_PROBLEM(here_.Add(job));
  const std::string& own = *fleet().own_hostname;
  auto& selector = *job.mutable_pod_spec()->mutable_nodeselector();
  if (selector.insert({kHostnameLabel, own}).first->second != own) return elsewhere;
  return std::nullopt;
}

Verdict RuntimeChoice::Check(const Item& job) { return alone_ ? here_.Add(job) : std::nullopt; }

Status RuntimeChoice::Confirm() const {
  if (!alone_ || !network_user_) return asked_;
  return backend_.runtime.accounts.AccountFor(*network_user_).status();
}

std::optional<std::string> RuntimeChoice::Notice() const {
  std::vector<std::string> parts;
  for (const std::optional<std::string>& part : {here_.Notice(), processes_elsewhere_.Notice()}) {
    if (part && std::ranges::count(parts, *part) == 0) parts.push_back(*part);
  }
  if (!unhonoured_.empty()) {
    parts.push_back("not honoured on a plain machine: " + ListOf(unhonoured_));
  }
  if (may_leave_folder_) {
    parts.emplace_back(
        "on another machine a job starts in an empty folder; bring the source with --git-snapshot, "
        "or choose where it runs with --pool or --node-selector");
  }
  return parts.empty() ? std::nullopt : std::optional(Join(parts, "; "));
}

}  // namespace armada
