#pragma once

// The work around a pod that could take long: making its checkout, and keeping its outputs. The
// supervisor runs each as a process of its own, which is armadad under another name.

#include <string_view>

#include "core/base/status.h"

namespace armada {

inline constexpr std::string_view kStepName = "armadad-step";

// Holds a supervisor::Step, in base 64. Unlike arguments, the environment is private.
inline constexpr const char* kStepVariable = "ARMADA_STEP";

// Names the state folder, which is never among a job's outputs.
inline constexpr const char* kStateFolderVariable = "ARMADA_HOME";

// Opens the blobs that the step needs, then takes on the job's account before it touches anything
// of the job's.
Status RunStep();

}  // namespace armada
