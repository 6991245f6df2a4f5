#pragma once

#include <cstdint>

#include "daemon/executor/process_runtime.h"

namespace armada {

// The set of v1::Ability that this machine lacks for now. An engine can be installed at any time.
std::uint32_t AbilitiesLacking(const ProcessRuntimeOptions& runtime);

}  // namespace armada
