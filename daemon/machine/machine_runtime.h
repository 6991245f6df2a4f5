#pragma once

#include <memory>

#include "core/os/home.h"
#include "daemon/executor/machine.h"
#include "daemon/executor/process_runtime.h"
#include "daemon/link/runtime.h"

namespace armada {

// Runs an executor's jobs on this machine, by way of the supervisor of `home`, which it starts when
// there is none. That is this same program under the name kSupervisorName. Each connection to the
// supervisor leads to an Uplink::Begin. `uplink` must outlive the result.
StatusOr<std::unique_ptr<Runtime>> StartMachineRuntime(const Home& home, const NodeOverrides& node,
                                                       ProcessRuntimeOptions options,
                                                       Uplink& uplink);

}  // namespace armada
