#include "daemon/agent/runtimes.h"

#include <utility>

#include "daemon/kubernetes/api/kubeconfig.h"
#include "daemon/kubernetes/runtime/kubernetes_runtime.h"
#include "daemon/machine/machine_runtime.h"

namespace armada {

StatusOr<std::string> CheckClusterAccess(const AgentSettings& settings) {
  if (!settings.kubernetes) return "";
  const KubernetesSettings& cluster = *settings.kubernetes;
  ASSIGN_OR_RETURN(KubeAccess access, cluster.in_cluster
                                          ? InClusterAccess()
                                          : ReadKubeconfig(cluster.kubeconfig, cluster.context));
  return std::move(access.context);
}

StatusOr<std::unique_ptr<Runtime>> StartRuntime(const AgentFiles& files,
                                                const AgentSettings& settings, Uplink& uplink) {
  if (settings.kubernetes) {
    const ControlPlaneSettings& plane = settings.control_plane;
    KubernetesSettings kubernetes = *settings.kubernetes;
    kubernetes.folder = files.own().folder() + "/sources";
    return StartKubernetesRuntime(
        {settings.name,
         plane.ca_sha256.empty() ? plane.remote.Replicas().front().url : plane.ca_sha256},
        std::move(kubernetes), uplink);
  }

  return StartMachineRuntime(files.own(), settings.node, settings.runtime, uplink);
}

}  // namespace armada
