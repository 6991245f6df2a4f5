#pragma once

// Names that parts with no other dependency in common must agree on.

#include <string_view>

namespace armada {

// The executor that is the daemon's own machine.
inline constexpr std::string_view kLocalExecutor = "local";

}  // namespace armada
