#include "daemon/kubernetes/runtime/pod_outcome.h"

#include <string>
#include <tuple>
#include <utility>

#include "core/base/text.h"
#include "daemon/kubernetes/cluster/pod_source.h"

namespace armada {
namespace {

// A kubelet with no room has lost a race with another scheduler, which is nobody's fault. If it
// goes on, the job and the node do not suit each other.
constexpr std::uint32_t kBlamelessAttempts = 5;

constexpr int kNoSuchProgram = 127;
constexpr int kCannotRun = 126;

bool Contains(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

std::string WithDetail(std::string text, const std::string& detail) {
  if (!Trim(detail).empty()) text += ": " + ClusterText(detail);
  return text;
}

std::string OutOfMemory(const k8s::Container* container) {
  if (container == nullptr || !container->resources().limits().contains("memory")) {
    return "out of memory (OOM): killed when its node ran out; request more";
  }
  return fmt::format("out of memory (OOM): killed for passing its limit of {}; raise the limit",
                     ClusterText(container->resources().limits().at("memory").string()));
}

v1::ContainerOutcome OutcomeOf(const k8s::Pod& pod, const k8s::ContainerStatus& status) {
  const k8s::ContainerStateTerminated& state = status.state().terminated();
  v1::ContainerOutcome outcome;
  outcome.set_name(ClusterText(status.name()));
  outcome.set_exit_code(state.exitcode());
  outcome.set_reason(ClusterText(state.reason()));
  if (state.reason() == "OOMKilled" && state.exitcode() != 0) {
    outcome.set_cause(v1::CAUSE_OUT_OF_MEMORY);
    outcome.set_message(OutOfMemory(ContainerNamed(pod, status.name())));
  } else if (state.reason() == "ContainerStatusUnknown" || state.reason() == "Unknown") {
    outcome.set_cause(v1::CAUSE_LOST);
    outcome.set_message("lost: its node did not see it end, and may have restarted");
  } else if (!HasStarted(status)) {
    outcome.set_cause(v1::CAUSE_FAILED_TO_START);
    outcome.set_message(WithDetail("failed to start", state.message()));
  } else {
    outcome.set_cause(v1::CAUSE_EXITED);
    // Rules for categories match the termination message, so it stands alone.
    outcome.set_message(ClusterText(state.message()));
  }
  // Its kubelet ends a sidecar when the others have ended.
  if (IsSidecar(pod, status) && outcome.cause() == v1::CAUSE_EXITED && state.exitcode() != 0) {
    outcome.set_cause(v1::CAUSE_STOPPED);
  }
  return outcome;
}

// The first container to fail of those that can fail a pod. Null if none has.
const k8s::ContainerStatus* CulpritOf(const k8s::Pod& pod) {
  const auto order = [](const k8s::ContainerStatus& status) {
    const k8s::ContainerStateTerminated& state = status.state().terminated();
    return std::tuple(!TimeOf(state.finishedat()), TimeOf(state.finishedat()),
                      state.reason() != "OOMKilled");
  };
  const k8s::ContainerStatus* culprit = nullptr;
  for (const k8s::ContainerStatus* status : StatusesOf(pod)) {
    const k8s::ContainerStateTerminated& state = status->state().terminated();
    if (state.exitcode() == 0 || IsSidecar(pod, *status)) continue;
    if (state.reason() == "ContainerStatusUnknown" && !HasStarted(*status)) continue;
    if (culprit == nullptr || order(*status) < order(*culprit)) culprit = status;
  }
  return culprit;
}

void Blame(const k8s::Pod& pod, const k8s::ContainerStatus& culprit, v1::Outcome& outcome) {
  const v1::ContainerOutcome failure = OutcomeOf(pod, culprit);
  if (culprit.name() == kSourceContainer) {
    outcome.set_cause(v1::CAUSE_FAILED_TO_START);
    outcome.set_message(WithDetail("failed to start: its source could not be unpacked in its pod",
                                   culprit.state().terminated().message()));
    return;
  }
  outcome.set_cause(failure.cause());
  std::string message = failure.message();
  if (failure.cause() == v1::CAUSE_FAILED_TO_START) {
    const bool missing =
        Contains(message, "executable file not found") || Contains(message, "no such file");
    outcome.set_exit_code(missing ? kNoSuchProgram : kCannotRun);
  } else if (failure.cause() != v1::CAUSE_LOST) {
    outcome.set_exit_code(failure.exit_code());
  }
  if (failure.cause() == v1::CAUSE_EXITED) {
    message = fmt::format("exited with code {}{}{}", failure.exit_code(),
                          message.empty() ? "" : ": ", message);
  }
  const auto& init = pod.spec().initcontainers();
  const bool alone = pod.spec().containers_size() == 1 &&
                     (init.empty() || (init.size() == 1 && init[0].name() == kSourceContainer));
  outcome.set_message(alone ? message : fmt::format("container {}: {}", failure.name(), message));
}

// What its containers alone say.
v1::Outcome OutcomeOfContainers(const k8s::Pod& pod) {
  v1::Outcome outcome;
  for (const k8s::ContainerStatus* status : StatusesOf(pod)) {
    const k8s::ContainerState& state = status->state();
    const bool never_made =
        state.terminated().reason() == "ContainerStatusUnknown" && !HasStarted(*status);
    if (!state.has_terminated() || never_made || status->name() == kSourceContainer) continue;
    *outcome.add_containers() = OutcomeOf(pod, *status);
  }
  if (pod.status().phase() == "Succeeded") {
    outcome.set_cause(v1::CAUSE_EXITED);
    outcome.set_exit_code(0);
  } else if (const k8s::ContainerStatus* culprit = CulpritOf(pod)) {
    Blame(pod, *culprit, outcome);
  } else {
    outcome.set_cause(v1::CAUSE_LOST);
    outcome.set_message(WithDetail("lost: its pod failed, though none of its containers did",
                                   pod.status().message()));
  }
  return outcome;
}

// `subcategory` is one of those that Armada has in the category "internal".
void Overrule(v1::Cause cause, std::string message, v1::Outcome& outcome,
              const char* subcategory = nullptr) {
  outcome.set_cause(cause);
  outcome.set_message(std::move(message));
  if (outcome.exit_code() == 0) outcome.clear_exit_code();  // It did not succeed.
  if (subcategory == nullptr) return;
  outcome.set_category("internal");
  outcome.set_subcategory(subcategory);
}

void Return(std::string message, bool attempted, v1::Outcome& outcome) {
  Overrule(v1::CAUSE_RETURNED, std::move(message), outcome);
  outcome.clear_exit_code();
  outcome.set_attempted(attempted);
}

void ApplyReturn(const k8s::Pod& pod, const Halt& halt, bool started, v1::Outcome& outcome) {
  if (started) {
    Overrule(v1::CAUSE_LOST, "lost: it started just as it was given up on: " + halt.message,
             outcome, "issue-handler-error");
  } else if (IsAcknowledged(pod) && !HasEnded(pod)) {
    Overrule(v1::CAUSE_LOST,
             "lost: its node fell silent, so it may have started after all: " + halt.message,
             outcome, "stuck-terminating");
  } else {
    Return(halt.message, halt.kind == Halt::Kind::kReturn, outcome);
  }
}

void ApplyHalt(const k8s::Pod& pod, const Halt& halt, bool started, v1::Outcome& outcome) {
  switch (halt.kind) {
    case Halt::Kind::kStop:
      return Overrule(v1::CAUSE_STOPPED, started ? "stopped" : "stopped before it started",
                      outcome);
    case Halt::Kind::kFail:
      Overrule(v1::CAUSE_FAILED_TO_START, "failed to start: " + halt.message, outcome);
      return outcome.clear_exit_code();  // Any is that of being stopped.
    case Halt::Kind::kReturn:
    case Halt::Kind::kReturnUntried:
      return ApplyReturn(pod, halt, started, outcome);
    case Halt::Kind::kDeadline:
      return Overrule(v1::CAUSE_DEADLINE_EXCEEDED, "deadline exceeded: " + halt.message, outcome);
    case Halt::Kind::kStuck:
      return Overrule(v1::CAUSE_LOST, "lost: " + halt.message, outcome, "stuck-terminating");
    case Halt::Kind::kNodeGone:
      if (!started && !IsAcknowledged(pod)) return Return(halt.message, false, outcome);
      return Overrule(v1::CAUSE_LOST, "lost: " + halt.message, outcome, "pod-missing");
  }
}

bool WasRefusedByKubelet(const k8s::Pod& pod) {
  return pod.status().phase() == "Failed" && pod.status().containerstatuses().empty() &&
         (pod.status().reason().starts_with("OutOf") ||
          pod.status().message().starts_with("Pod was rejected"));
}

// For a pod that the executor did not end.
void ApplyCluster(const k8s::Pod& pod, const PodHistory& history, bool started,
                  v1::Outcome& outcome) {
  const k8s::PodStatus& status = pod.status();
  const k8s::PodCondition* disruption = ConditionOf(pod, "DisruptionTarget");
  if (disruption != nullptr && disruption->status() != "True") disruption = nullptr;
  const bool blameless = history.attempt <= kBlamelessAttempts;

  if (WasRefusedByKubelet(pod)) {
    std::string message = WithDetail(
        fmt::format("its node refused it ({})", ClusterText(status.reason())), status.message());
    // A kubelet that restarts judges its pods anew.
    if (started) return Overrule(v1::CAUSE_EVICTED, "evicted: " + message, outcome);
    Return(std::move(message), !blameless || !status.reason().starts_with("OutOf"), outcome);
  } else if (status.reason() == "DeadlineExceeded") {
    const std::chrono::seconds limit(pod.spec().activedeadlineseconds());
    Overrule(v1::CAUSE_DEADLINE_EXCEEDED,
             "deadline exceeded: stopped at its time limit of " + HumanDuration(limit), outcome);
  } else if (status.reason() == "Evicted") {
    Overrule(v1::CAUSE_EVICTED, WithDetail("evicted", status.message()), outcome);
  } else if (history.deleted || !HasEnded(pod)) {
    Overrule(v1::CAUSE_EVICTED,
             WithDetail("evicted: its pod was deleted",
                        disruption != nullptr ? disruption->message() : ""),
             outcome, "externally-deleted");
  } else if (disruption != nullptr && disruption->reason() == "TerminationByKubelet") {
    Overrule(v1::CAUSE_EVICTED, WithDetail("evicted", disruption->message()), outcome);
  } else if (SourceWasCutOff(pod)) {
    Return("its source was cut off on the way to its pod", !blameless, outcome);
  } else if (outcome.cause() == v1::CAUSE_LOST) {
    Overrule(v1::CAUSE_LOST, outcome.message(), outcome, "pod-missing");
  }
}

}  // namespace

v1::Outcome OutcomeOf(const k8s::Pod& pod, const PodHistory& history) {
  v1::Outcome outcome = OutcomeOfContainers(pod);
  const bool started = history.started || HasStarted(pod);
  // Or else it ended by itself before the halt could take effect.
  const bool interrupted =
      !HasEnded(pod) || history.deleted || pod.status().reason() == "DeadlineExceeded";
  if (history.halt && interrupted) {
    ApplyHalt(pod, *history.halt, started, outcome);
    for (v1::ContainerOutcome& container : *outcome.mutable_containers()) {
      if (container.cause() == v1::CAUSE_EXITED && container.exit_code() != 0) {
        container.set_cause(v1::CAUSE_STOPPED);
      }
    }
  } else {
    ApplyCluster(pod, history, started, outcome);
  }
  return outcome;
}

}  // namespace armada
