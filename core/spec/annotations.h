#pragma once

#include <string_view>

namespace armada::annotation {

inline constexpr std::string_view kGangId = "armadaproject.io/gangId";
inline constexpr std::string_view kGangCardinality = "armadaproject.io/gangCardinality";
inline constexpr std::string_view kGangUniformity = "armadaproject.io/gangNodeUniformityLabel";
inline constexpr std::string_view kFailFast = "armadaproject.io/failFast";
inline constexpr std::string_view kPriceBand = "armadaproject.io/priceBand";
inline constexpr std::string_view kExternalJobUri = "armadaproject.io/externalJobUri";

// Our own, which any Armada client can set.
inline constexpr std::string_view kOwnPrefix = "armadactl/";
// What to call the job in listings.
inline constexpr std::string_view kName = "armadactl/name";
// "process" or "container". Absent, the job takes whichever its node offers.
inline constexpr std::string_view kRuntime = "armadactl/runtime";
// How many times to run the job again if it fails.
inline constexpr std::string_view kRetries = "armadactl/retries";

}  // namespace armada::annotation
