#pragma once

// When to give up: on a pod that does not start or does not end, and on a request that is refused.

#include <optional>
#include <span>

#include "daemon/kubernetes/runtime/halt.h"
#include "daemon/kubernetes/runtime/kubernetes_settings.h"
#include "daemon/kubernetes/runtime/pod_status.h"

namespace armada {

// Whether one of its main containers has yet to start.
bool IsPending(const k8s::Pod& pod);

// For a pod that is pending. `events` are its own.
std::optional<Halt> CheckPending(const PendingPodChecks& checks, const k8s::Pod& pod,
                                 std::span<const k8s::Event> events, Time now);

// Whether its kubelet should have stopped it for its deadline at least `margin` ago.
std::optional<Halt> CheckDeadline(const k8s::Pod& pod, Duration margin, Time now);

// For how long after it was halted or deleted a pod may be expected to end.
Duration TimeToEnd(const k8s::Pod& pod, const std::optional<Halt>& halt, Duration margin);

// What follows from a failure to create `what`, such as "its pod". Nothing means trying again.
std::optional<Halt> JudgeRefusal(const KubeReply& reply, std::string_view what,
                                 std::span<const TextTest> fatal);

// Whether it asks for something that only the cluster's own scheduler sees to.
bool NeedsScheduler(const k8s::PodSpec& pod);

}  // namespace armada
