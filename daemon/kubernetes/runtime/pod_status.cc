#include "daemon/kubernetes/runtime/pod_status.h"

#include <algorithm>
#include <map>

#include "core/base/text.h"

namespace armada {
namespace {

constexpr std::size_t kMostTextBytes = 1024;

// When a deleted pod has ended, its kubelet deletes it again, and the first time is overwritten.
// So a deletion this soon after the end may be the cause of it.
constexpr Duration kKubeletDelay = std::chrono::seconds(10);

// Reasons of a container that ended without having run. The last is for any that the kubelet
// cannot find; if it had run, its last state says so.
bool NeverRan(const k8s::ContainerStateTerminated& state) {
  return state.reason() == "StartError" || state.reason() == "ContainerCannotRun" ||
         state.reason() == "ContainerStatusUnknown";
}

std::string Explained(const std::string& reason, const std::string& message) {
  return ClusterText(message.empty() ? reason : fmt::format("{}: {}", reason, message));
}

}  // namespace

std::optional<Time> TimeOf(const metav1::Time& time) {
  constexpr std::int64_t kYear9999 = 253'402'300'800;
  if (time.seconds() <= 0 || time.seconds() > kYear9999) return std::nullopt;
  return Time(std::chrono::seconds(time.seconds()));
}

std::string ClusterText(std::string_view text) { return Excerpt(Trim(text), kMostTextBytes); }

std::vector<const k8s::ContainerStatus*> StatusesOf(const k8s::Pod& pod) {
  const auto& init = pod.status().initcontainerstatuses();
  const auto& main = pod.status().containerstatuses();
  std::vector<const k8s::ContainerStatus*> all(init.pointer_begin(), init.pointer_end());
  all.insert(all.end(), main.pointer_begin(), main.pointer_end());
  return all;
}

const k8s::Container* ContainerNamed(const k8s::Pod& pod, const std::string& name) {
  for (const auto* list : {&pod.spec().initcontainers(), &pod.spec().containers()}) {
    for (const k8s::Container& container : *list) {
      if (container.name() == name) return &container;
    }
  }
  return nullptr;
}

const k8s::PodCondition* ConditionOf(const k8s::Pod& pod, std::string_view type) {
  for (const k8s::PodCondition& condition : pod.status().conditions()) {
    if (condition.type() == type) return &condition;
  }
  return nullptr;
}

bool IsSidecar(const k8s::Pod& pod, const k8s::ContainerStatus& status) {
  return std::ranges::any_of(pod.spec().initcontainers(), [&](const k8s::Container& container) {
    return container.name() == status.name() && IsSidecar(container);
  });
}

bool HasStarted(const k8s::ContainerStatus& status) {
  const k8s::ContainerState& state = status.state();
  return state.has_running() || (state.has_terminated() && !NeverRan(state.terminated())) ||
         status.laststate().has_terminated();
}

bool HasStarted(const k8s::Pod& pod) {
  return pod.status().phase() == "Running" || pod.status().phase() == "Succeeded" ||
         std::ranges::any_of(pod.status().containerstatuses(),
                             [](const k8s::ContainerStatus& status) { return HasStarted(status); });
}

bool IsAcknowledged(const k8s::Pod& pod) {
  return pod.status().has_starttime() || !pod.status().containerstatuses().empty();
}

bool HasEnded(const k8s::Pod& pod) {
  return pod.status().phase() == "Succeeded" || pod.status().phase() == "Failed";
}

bool IsAsGoodAsGone(const k8s::Pod& pod) {
  return pod.metadata().has_deletiontimestamp() && pod.metadata().deletiongraceperiodseconds() == 0;
}

bool WasInterruptedByDeletion(const k8s::Pod& pod) {
  const std::optional<Time> due = TimeOf(pod.metadata().deletiontimestamp());
  if (!due) return false;
  const std::optional<Time> end = EndOf(pod);
  if (!HasEnded(pod) || !end) return true;
  if (const k8s::PodCondition* eviction = ConditionOf(pod, "DisruptionTarget")) {
    if (const std::optional<Time> evicted = TimeOf(eviction->lasttransitiontime())) {
      return *evicted <= *end;
    }
  }
  return *due - std::chrono::seconds(pod.metadata().deletiongraceperiodseconds()) <=
         *end + kKubeletDelay;
}

bool HasLostAContainer(const k8s::Pod& pod) {
  return std::ranges::any_of(StatusesOf(pod), [](const k8s::ContainerStatus* status) {
    return HasStarted(*status) && status->state().terminated().reason() == "ContainerStatusUnknown";
  });
}

std::optional<Time> StartOf(const k8s::Pod& pod) {
  std::optional<Time> first;
  for (const k8s::ContainerStatus& status : pod.status().containerstatuses()) {
    const k8s::ContainerState& state = status.state();
    const std::optional<Time> start =
        TimeOf(state.has_running() ? state.running().startedat() : state.terminated().startedat());
    if (start && (!first || *start < *first)) first = start;
  }
  return first;
}

std::optional<Time> EndOf(const k8s::Pod& pod) {
  std::optional<Time> last;
  for (const k8s::ContainerStatus* status : StatusesOf(pod)) {
    last = std::max(last, TimeOf(status->state().terminated().finishedat()));
  }
  return last;
}

std::string WaitingReason(const k8s::Pod& pod, std::span<const k8s::Event> events) {
  if (HasEnded(pod)) return "";
  for (const k8s::ContainerStatus* status : StatusesOf(pod)) {
    const k8s::ContainerStateWaiting& waiting = status->state().waiting();
    const std::string& reason = waiting.reason();
    if (reason.empty() || reason == "ContainerCreating" || reason == "PodInitializing") continue;
    if (IsSidecar(pod, *status) && HasStarted(pod)) continue;
    return Explained(reason, waiting.message());
  }
  if (HasStarted(pod)) return "";
  const k8s::PodCondition* scheduled = ConditionOf(pod, "PodScheduled");
  if (scheduled != nullptr && scheduled->status() == "False") {
    return Explained(scheduled->reason(), scheduled->message());
  }

  // A warning from before the pod's last step forward is of a trouble that has passed.
  std::optional<Time> newest;
  for (const k8s::ContainerStatus& status : pod.status().initcontainerstatuses()) {
    newest = std::max({newest, TimeOf(status.state().running().startedat()),
                       TimeOf(status.state().terminated().finishedat())});
  }
  std::string reason;
  for (const k8s::Event& event : events) {
    const std::optional<Time> time =
        std::max(TimeOf(event.lasttimestamp()), TimeOf(event.eventtime()));
    if (event.type() != "Warning" || event.reason() == "FailedScheduling" || time < newest)
      continue;
    newest = time;
    reason = Explained(event.reason(), event.message());
  }
  return reason;
}

std::vector<v1::RunDetail::Address> AddressesOf(const k8s::Pod& pod, const Companions& made) {
  std::map<std::int32_t, std::string> by_port;
  const std::string& ip = pod.status().hostip();
  const std::string host = ip.find(':') == std::string::npos ? ip : fmt::format("[{}]", ip);
  for (const k8s::Service& service : made.services) {
    if (service.spec().type() != "NodePort" || ip.empty()) continue;
    for (const k8s::ServicePort& port : service.spec().ports()) {
      by_port[port.port()] = fmt::format("{}:{}", host, port.nodeport());
    }
  }
  for (const networkingv1::Ingress& ingress : made.ingresses) {
    for (const networkingv1::IngressRule& rule : ingress.spec().rules()) {
      for (const networkingv1::HTTPIngressPath& path : rule.ingressrulevalue().http().paths()) {
        by_port[path.backend().service().port().number()] = rule.host();
      }
    }
  }
  std::vector<v1::RunDetail::Address> addresses;
  for (const auto& [port, address] : by_port) {
    addresses.emplace_back().set_port(port);
    addresses.back().set_address(ClusterText(address));
  }
  return addresses;
}

}  // namespace armada
