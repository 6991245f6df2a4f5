#pragma once

// What one run of a job is in a Kubernetes cluster. Nothing here does I/O.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/api/proto/armadad/link.pb.h"
#include "core/base/ids.h"
#include "core/base/status.h"
#include "core/spec/job_spec.h"

namespace armada {

namespace linkv1 = ::armadad::link::v1;
namespace logv1 = ::armadad::log::v1;
namespace metav1 = ::k8s::io::apimachinery::pkg::apis::meta::v1;
namespace networkingv1 = ::k8s::io::api::networking::v1;

// How a pod gets to the node that was chosen for it.
enum class Binding : std::uint8_t {
  kNodeName,      // At once, without the cluster's scheduler.
  kNodeSelector,  // Through that scheduler, which volumes that wait for a consumer need.
};

struct IngressOptions {
  std::string hostname_suffix = "svc";  // Follows "CONTAINER-PORT-POD.NAMESPACE.".
  // Follows the job's certName, or else "NAMESPACE-".
  std::string cert_name_suffix = "ingress-tls-certificate";
  std::map<std::string, std::string> annotations;  // These win over the job's.
};

struct ObjectOptions {
  std::string executor;  // For the label armadactl/executor, which is left out if this is empty.
  Binding binding = Binding::kNodeName;
  std::string node_id_label = "kubernetes.io/hostname";  // For kNodeSelector.
  std::string scheduler_name;                            // For pods that name none.
  // A job's priority class is the control plane's, which a cluster need not have. This takes its
  // place, and may be empty.
  std::string priority_class;
  IngressOptions ingress;
};

struct RunToPlace {
  const api::JobSubmitRequestItem& job;  // Valid and defaulted.
  const linkv1::Assignment& assignment;
  Id run;
  // As it was declared. Its pool goes in an annotation, a guest tolerates its taints, and resources
  // that it does not list (floating ones) are taken out of the pod.
  const logv1::Node& node;
};

struct JobObjects {
  metav1::ObjectMeta metadata;  // The pod's.
  k8s::PodSpec spec;            // With any fields of the job's that this version does not know.
  // To be created after the pod, and after SetOwner.
  std::vector<k8s::Service> services;
  std::vector<networkingv1::Ingress> ingresses;
};

// The job's own labels, annotations and names pass as they are, for the API server to judge.
// kFailedPrecondition: the binding is by selector, and the node lacks `node_id_label`.
StatusOr<JobObjects> BuildObjects(const RunToPlace& run, const ObjectOptions& options);

// Has the cluster delete the services and ingresses when it deletes the pod.
void SetOwner(const std::string& pod_uid, JobObjects& objects);

}  // namespace armada
