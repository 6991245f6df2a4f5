#pragma once

// Facts that a pod's status gives.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/api/proto/armadad/types.pb.h"
#include "core/base/time.h"
#include "daemon/kubernetes/runtime/pod_record.h"

namespace armada {

namespace v1 = ::armadad::v1;

// Nothing if it is not set.
std::optional<Time> TimeOf(const metav1::Time& time);
// From the cluster, made fit for a message.
std::string ClusterText(std::string_view text);

// The init containers' first.
std::vector<const k8s::ContainerStatus*> StatusesOf(const k8s::Pod& pod);
// Null if there is none, as is the next.
const k8s::Container* ContainerNamed(const k8s::Pod& pod, const std::string& name);
const k8s::PodCondition* ConditionOf(const k8s::Pod& pod, std::string_view type);
bool IsSidecar(const k8s::Pod& pod, const k8s::ContainerStatus& status);

// Whether its program runs, or has run.
bool HasStarted(const k8s::ContainerStatus& status);
// Of a main container.
bool HasStarted(const k8s::Pod& pod);
// Whether a kubelet has said anything of it.
bool IsAcknowledged(const k8s::Pod& pod);
// Whether none of its containers runs, or ever will.
bool HasEnded(const k8s::Pod& pod);
// Whether it is deleted and no grace is left, so that only finalizers keep the object.
bool IsAsGoodAsGone(const k8s::Pod& pod);
// Whether it was deleted before it had ended. When that is too close to call, it was: a program
// that exits with 0 on SIGTERM must not pass for one that has done its work.
bool WasInterruptedByDeletion(const k8s::Pod& pod);

// Whether a container that ran has been removed, with its log, as one that is evicted is.
bool HasLostAContainer(const k8s::Pod& pod);

// When the first main container started, and the last container ended. To the second.
std::optional<Time> StartOf(const k8s::Pod& pod);
std::optional<Time> EndOf(const k8s::Pod& pod);

// What keeps it from starting, beyond the usual steps. Empty if nothing does.
std::string WaitingReason(const k8s::Pod& pod, std::span<const k8s::Event> events);

// Where its ports are reached from outside, in order of port. `made` is as the cluster has them.
std::vector<v1::RunDetail::Address> AddressesOf(const k8s::Pod& pod, const Companions& made);

}  // namespace armada
