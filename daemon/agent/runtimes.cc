#include "daemon/agent/runtimes.h"

#include "daemon/machine/machine_runtime.h"

namespace armada {

StatusOr<std::unique_ptr<Runtime>> StartRuntime(const AgentFiles& files,
                                                const AgentSettings& settings, Uplink& uplink) {
  if (settings.kubernetes) {
    return Error(StatusCode::kUnimplemented, "this build cannot run jobs in Kubernetes");
  }

  return StartMachineRuntime(files.own(), settings.node, settings.runtime, uplink);
}

}  // namespace armada
