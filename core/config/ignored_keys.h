#pragma once

// Armada's scheduling keys that tune its implementation, or choose features that are not here.

#include <array>
#include <string_view>

namespace armada {

inline constexpr auto kIgnoredSchedulingKeys = std::to_array<std::string_view>({
    "asyncSchedulingEnabled",
    "defaultPoolSchedulePriority",
    "disableIndependentPoolFailures",
    "disableScheduling",
    "enableAssertions",
    "enablePreferLargeJobOrdering",
    "executorTimeout",
    "executorUpdateFrequency",
    "experimentalDominantResourceFairnessResourcesToConsider",
    "experimentalIndicativePricing",
    "experimentalIndicativeShare",
    "indexedNodeLabels",
    "indexedTaints",
    "maxJobSchedulingContextsPerExecutor",
    "maxNewJobSchedulingDuration",
    "maxNewJobSchedulingDurationPerQueue",
    "maxQueueLookback",
    "maxSchedulingDuration",
    "maxUnacknowledgedJobsPerExecutor",
    "nodeEvictionProbability",
    "nodeIdLabel",
    "priorityClassNameOverride",
    "supportedResourceTypes",
});

inline constexpr auto kIgnoredPoolKeys = std::to_array<std::string_view>({
    "disableAwayScheduling",
    "disableFairshareScheduling",
    "disableGangAwayScheduling",
    "disableHomeScheduling",
    "disablePreemptCrossPoolJobsFirst",
    "disableUrgencyScheduling",
    "dominantResourceFairnessResourcesToConsider",
    "experimentalMarketScheduling",
    "experimentalOptimiser",
    "experimentalProtectUncappedAdjustedFairShare",
    "experimentalRunReconciliation",
    "experimentalSubmissionGroup",
    "experimentalUnscheduledResources",
    "fairsharePreemptionRateLimit",
    "jobDefaults",
    "shortJobPenaltyCutoff",
});

inline constexpr auto kIgnoredResourceKeys = std::to_array<std::string_view>({"resolution"});

}  // namespace armada
