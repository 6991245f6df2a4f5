#pragma once

#include <string>

#include "core/base/status.h"
#include "daemon/supervisor/supervisor.pb.h"

namespace armada {

namespace supervisor = ::armadad::supervisor::v1;

// Makes or checks the host's side of a mount, and returns the engine's option for it. Call it just
// before the container is created, since the containers before it can change a volume.
StatusOr<std::string> PrepareMount(const supervisor::Mount& mount);

}  // namespace armada
