#pragma once

#include <array>
#include <string_view>

namespace armada {

// In the order of fleet.proto's values, from 1. As JSON output gives them: a promise to scripts.
inline constexpr auto kExecutorStates =
    std::to_array<std::string_view>({"connected", "away", "expired", "absent"});
inline constexpr auto kNodeStates = std::to_array<std::string_view>(
    {"ready", "set-aside", "cordoned", "away", "expired", "removed"});

}  // namespace armada
