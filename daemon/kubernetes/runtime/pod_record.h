#pragma once

// A pod as the record of its run: what the executor writes on it, and reads back after a restart.
//
// Its finalizer keeps the object, whoever deletes it, until the control plane has logged the run's
// end. So a run with no pod has never started, and it is safe to create one.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/ids.h"
#include "daemon/kubernetes/api/requests.h"
#include "daemon/kubernetes/objects/job_objects.h"
#include "daemon/kubernetes/runtime/halt.h"

namespace armada {

// On every object. One label tells of both executor and control plane, since a selector for other
// people's pods could not say "not both".
inline constexpr std::string_view kOwnerLabel = "armadactl/owner";
inline constexpr std::string_view kRecordFinalizer = "armadactl/record";

// What goes with a pod. They are in its annotations, as no job is sent to an executor twice.
struct Companions {
  std::vector<k8s::Service> services;
  std::vector<networkingv1::Ingress> ingresses;
};

// `owner` is the value of kOwnerLabel.
k8s::Pod RecordedPod(JobObjects objects, const std::string& owner);

// The run of a pod, a service or an ingress. Nothing if it is not `owner`'s.
std::optional<Id> RunOf(const metav1::ObjectMeta& object, const std::string& owner);
// The same, but nothing for a copy that somebody has made under another name.
std::optional<Id> RunOf(const k8s::Pod& pod, const std::string& owner);

// Whether it is on its way out, and no longer anybody's record.
bool IsReleased(const k8s::Pod& pod);

// Ready to create: in the pod's namespace, with its owner and run, and owned by it.
Companions CompanionsOf(const k8s::Pod& pod);

std::optional<Halt> HaltOf(const k8s::Pod& pod);

// Drops the bulk that is never read, for a pod that is kept in memory.
void Slim(k8s::Pod& pod);

// Notes `halt` on the pod. With `expire` it also moves the pod's deadline into the past, at which
// the kubelet stops it as gracefully as on deletion, but keeps its logs. With `unchanged` the reply
// is 409 if the pod is not as it is given here.
KubeRequest HaltRequest(const k8s::Pod& pod, const Halt& halt, bool expire, bool unchanged);
// Takes the finalizer off.
KubeRequest ReleaseRequest(const k8s::Pod& pod);

}  // namespace armada
