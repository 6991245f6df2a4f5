#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace armada {

inline constexpr std::string_view kCpu = "cpu";
inline constexpr std::string_view kMemory = "memory";
inline constexpr std::string_view kEphemeralStorage = "ephemeral-storage";
inline constexpr std::string_view kGpu = "nvidia.com/gpu";

// Reads a Kubernetes quantity exactly, as a whole number of the resource's smallest unit, rounded
// up: thousandths for cpu, ones for all else. Negative amounts and overflow are refused.
StatusOr<std::int64_t> ParseAmount(std::string_view resource, std::string_view quantity);

// The shortest exact quantity for such an amount: "2", "250m", "64Mi", "100M".
std::string FormatAmount(std::string_view resource, std::int64_t amount);

}  // namespace armada
