#include "daemon/kubernetes/runtime/pod_checks.h"

#include <algorithm>

#include "core/base/time.h"
#include "daemon/kubernetes/cluster/pod_source.h"

namespace armada {
namespace {

using Action = PendingPodChecks::Action;
using Rule = PendingPodChecks::Rule;

// A kubelet finishes pulling an image before it ends a pod, and only its word that nothing started
// allows the lease to be given back.
constexpr Duration kTimeToPull = std::chrono::minutes(10);

bool Passed(Duration deadline, Duration waited) {
  return deadline > Duration::zero() && waited > deadline;
}

std::optional<Time> LastChangeOf(const k8s::Pod& pod) {
  std::optional<Time> last = std::max(TimeOf(pod.metadata().creationtimestamp()), EndOf(pod));
  for (const k8s::ContainerStatus* status : StatusesOf(pod)) {
    last = std::max(last, TimeOf(status->state().running().startedat()));
  }
  for (const k8s::PodCondition& condition : pod.status().conditions()) {
    last = std::max(last, TimeOf(condition.lasttransitiontime()));
  }
  return last;
}

struct InitProgress {
  std::optional<Time> began;                         // Of the job's own, sidecars aside.
  const k8s::ContainerStatus* unfinished = nullptr;  // The first that has not succeeded.
};

InitProgress InitProgressOf(const k8s::Pod& pod) {
  InitProgress progress;
  for (const k8s::ContainerStatus& status : pod.status().initcontainerstatuses()) {
    if (IsSidecar(pod, status)) continue;
    const k8s::ContainerState& state = status.state();
    if (!progress.began && status.name() != kSourceContainer) {
      progress.began = TimeOf(state.has_running() ? state.running().startedat()
                                                  : state.terminated().startedat());
    }
    if (!state.has_terminated() || state.terminated().exitcode() != 0) {
      progress.unfinished = &status;
      break;
    }
  }
  return progress;
}

// The gravest verdict so far, and of those the first.
class Verdict {
 public:
  explicit Verdict(Duration waited) : waited_(waited) {}

  template <typename Describe>
  void Judge(std::span<const Rule> rules, std::string_view type, std::string_view text,
             const Describe& describe) {
    const auto rule = std::ranges::find_if(
        rules, [&](const Rule& each) { return each.event_type == type && each.matches(text); });
    if (rule == rules.end() || waited_ < rule->grace) return;
    const Halt::Kind kind = rule->action == Action::kFail ? Halt::Kind::kFail : Halt::Kind::kReturn;
    if (halt_ && (halt_->kind == Halt::Kind::kFail || kind != Halt::Kind::kFail)) return;
    halt_ = Halt{kind, ClusterText(describe())};
    if (rule->grace > Duration::zero()) {
      halt_->message += fmt::format(" (given up on after {})", HumanDuration(rule->grace));
    }
  }

  const std::optional<Halt>& halt() const { return halt_; }

 private:
  Duration waited_;
  std::optional<Halt> halt_;
};

}  // namespace

bool IsPending(const k8s::Pod& pod) { return pod.status().phase() != "Running" && !HasEnded(pod); }

std::optional<Halt> CheckPending(const PendingPodChecks& checks, const k8s::Pod& pod,
                                 std::span<const k8s::Event> events, Time now) {
  // The cluster's clock may be ahead.
  const Duration waited = std::max(now - LastChangeOf(pod).value_or(now), Duration::zero());
  const InitProgress init = InitProgressOf(pod);
  if (init.unfinished != nullptr && init.began &&
      Passed(checks.deadline_for_init_containers, now - *init.began)) {
    return Halt{Halt::Kind::kFail,
                fmt::format("its init containers had {} to finish, and {} has not",
                            HumanDuration(checks.deadline_for_init_containers),
                            ClusterText(init.unfinished->name()))};
  }
  if (pod.spec().nodename().empty()) {
    if (Passed(checks.deadline_for_node, waited)) {
      const std::string why = WaitingReason(pod, {});
      return Halt{
          Halt::Kind::kReturnUntried,
          fmt::format("the cluster's scheduler did not place it within {}{}{}",
                      HumanDuration(checks.deadline_for_node), why.empty() ? "" : ": ", why)};
    }
  } else if (!IsAcknowledged(pod) && Passed(checks.deadline_for_updates, waited)) {
    return Halt{Halt::Kind::kReturn,
                fmt::format("node {} took no notice of it for {}", pod.spec().nodename(),
                            HumanDuration(checks.deadline_for_updates))};
  }
  if (!IsAcknowledged(pod)) return std::nullopt;

  // While an init container works the pod is not stuck, and the deadline above is the one for it.
  const bool initializing = init.unfinished != nullptr && init.unfinished->state().has_running();
  Verdict verdict(waited);
  for (const k8s::Event& event : initializing ? events.first(0) : events) {
    verdict.Judge(checks.events, event.type(), event.message(),
                  [&] { return fmt::format("{}: {}", event.reason(), event.message()); });
  }
  for (const k8s::ContainerStatus* status : StatusesOf(pod)) {
    const k8s::ContainerStateWaiting& waiting = status->state().waiting();
    if (!status->state().has_waiting() || initializing) continue;
    // Those after an init container that cannot start only wait for their turn.
    if (init.unfinished != nullptr && status != init.unfinished &&
        waiting.reason() == "PodInitializing") {
      continue;
    }
    verdict.Judge(checks.containers, "", waiting.reason(), [&] {
      return fmt::format("container {}: {}{}{}", status->name(), waiting.reason(),
                         waiting.message().empty() ? "" : ": ", waiting.message());
    });
  }
  std::optional<Halt> halt = verdict.halt();
  // One main container can run while another waits, and then the job must not be run again.
  if (halt && HasStarted(pod)) halt->kind = Halt::Kind::kFail;
  return halt;
}

std::optional<Halt> CheckDeadline(const k8s::Pod& pod, Duration margin, Time now) {
  const Duration limit = BoundedSeconds(pod.spec().activedeadlineseconds());
  const std::optional<Time> start = TimeOf(pod.status().starttime());
  if (limit == Duration::zero() || !start) return std::nullopt;
  if (now <= *start + limit + TimeToEnd(pod, std::nullopt, margin)) return std::nullopt;
  return Halt{Halt::Kind::kDeadline, fmt::format("node {} did not stop it at its time limit of {}",
                                                 pod.spec().nodename(), HumanDuration(limit))};
}

Duration TimeToEnd(const k8s::Pod& pod, const std::optional<Halt>& halt, Duration margin) {
  const metav1::ObjectMeta& metadata = pod.metadata();
  const Duration grace =
      BoundedSeconds(metadata.has_deletiontimestamp() ? metadata.deletiongraceperiodseconds()
                                                      : pod.spec().terminationgraceperiodseconds());
  const bool may_be_pulling = halt && halt->returns() && IsAcknowledged(pod) && !HasStarted(pod);
  return grace + margin + (may_be_pulling ? kTimeToPull : Duration::zero());
}

std::optional<Halt> JudgeRefusal(const KubeReply& reply, std::string_view what,
                                 std::span<const TextTest> fatal) {
  const auto says = [&](std::string_view part) {
    return reply.message.find(part) != std::string::npos;
  };
  if (reply.code == 0) return std::nullopt;
  std::string message = fmt::format("the cluster refused {}: {}", what, ClusterText(reply.message));
  if (std::ranges::any_of(fatal, [&](const TextTest& test) { return test(reply.message); })) {
    return Halt{Halt::Kind::kFail, message};
  }
  // Creates in one namespace contend for its quota, which also takes a moment to be counted.
  if (reply.transient() || reply.reason == "Conflict" || says("status unknown for quota")) {
    return std::nullopt;
  }
  if (reply.reason == "Forbidden" && says("cannot create resource")) {
    message += "; use another namespace, or grant the executor its role in this one";
  }
  const bool hopeless = reply.reason == "Invalid" || reply.reason == "Forbidden" ||
                        reply.reason == "RequestEntityTooLarge";
  return Halt{hopeless ? Halt::Kind::kFail : Halt::Kind::kReturn, message};
}

bool NeedsScheduler(const k8s::PodSpec& pod) {
  const auto is_claim = [](const k8s::Volume& volume) {
    return volume.volumesource().has_persistentvolumeclaim() ||
           volume.volumesource().has_ephemeral();
  };
  return std::ranges::any_of(pod.volumes(), is_claim) || !pod.resourceclaims().empty() ||
         !pod.schedulinggates().empty() || pod.affinity().has_podaffinity() ||
         pod.affinity().has_podantiaffinity() || !pod.topologyspreadconstraints().empty() ||
         (!pod.schedulername().empty() && pod.schedulername() != "default-scheduler");
}

}  // namespace armada
