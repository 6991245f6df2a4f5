#pragma once

// The limits past which history is removed. A slip in one would remove far too much, so these
// refuse more than ParseDuration and ParseAmount do. Both take "0".

#include <cstdint>
#include <string_view>

#include "core/base/status.h"
#include "core/base/time.h"

namespace armada {

// Needs a unit: "30" is more likely days than seconds.
StatusOr<Duration> ParseAge(std::string_view text);

// At least 1Ki: "500m" is half a byte.
StatusOr<std::int64_t> ParseDiskSize(std::string_view text);

}  // namespace armada
