#pragma once

#include <optional>
#include <string>

#include "core/scheduler/room.h"

namespace armada {

// Why `demand` could not run even in `empty`, a room with nothing in it, which is left that way.
std::optional<std::string> ExplainNeverFits(Fleet& fleet, Room& empty, const Demand& demand);

}  // namespace armada
