#pragma once

#include <array>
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
// "process", "container" or "kubernetes". Absent, the job takes whichever its node offers.
inline constexpr std::string_view kRuntime = "armadactl/runtime";
// How many times to run the job again if it fails.
inline constexpr std::string_view kRetries = "armadactl/retries";
// See array.h.
inline constexpr std::string_view kArray = "armadactl/array";
inline constexpr std::string_view kArrayItems = "armadactl/arrayItems";
inline constexpr std::string_view kMaxRunning = "armadactl/maxRunning";
// See dependencies.h.
inline constexpr std::string_view kAfter = "armadactl/after";
inline constexpr std::string_view kAfterAny = "armadactl/afterAny";
inline constexpr std::string_view kAfterFailure = "armadactl/afterFailure";
inline constexpr std::string_view kRunIf = "armadactl/runIf";
// See workspace.h. The first is URL@REF, and the last has one pattern a line.
inline constexpr std::string_view kGit = "armadactl/git";
inline constexpr std::string_view kGitSnapshot = "armadactl/gitSnapshot";
inline constexpr std::string_view kGitCommit = "armadactl/gitCommit";
inline constexpr std::string_view kGitDirty = "armadactl/gitDirty";
inline constexpr std::string_view kGitFolder = "armadactl/gitFolder";
inline constexpr std::string_view kOutputs = "armadactl/outputs";
// A remote's name, or "local". It overrides the queue's route.
inline constexpr std::string_view kOn = "armadactl/on";
// The daemons that have forwarded the job, with commas between.
inline constexpr std::string_view kVia = "armadactl/via";

inline constexpr std::array kOwn = {
    kName,      kRuntime,  kRetries,      kArray,   kArrayItems, kMaxRunning,
    kAfter,     kAfterAny, kAfterFailure, kRunIf,   kGit,        kGitSnapshot,
    kGitCommit, kGitDirty, kGitFolder,    kOutputs, kOn,         kVia};

}  // namespace armada::annotation
