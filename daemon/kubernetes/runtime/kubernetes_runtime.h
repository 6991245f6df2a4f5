#pragma once

// The Runtime that runs each job as a pod. It keeps no state of its own: all that it needs after a
// restart is on the pods.

#include <memory>
#include <string>

#include "core/base/status.h"
#include "daemon/kubernetes/runtime/kubernetes_settings.h"
#include "daemon/link/runtime.h"

namespace armada {

// Whose objects are the runtime's. It touches no others.
struct KubernetesOwner {
  std::string executor;
  // Stays the same for one control plane, and differs between any two.
  std::string control_plane;
};

// Fails if the credentials cannot be read, or the cluster refuses them. It calls Uplink::Begin once
// it has listed the cluster's nodes and its own pods, which may be after it has returned.
StatusOr<std::unique_ptr<Runtime>> StartKubernetesRuntime(const KubernetesOwner& owner,
                                                          KubernetesSettings settings,
                                                          Uplink& uplink);

}  // namespace armada
