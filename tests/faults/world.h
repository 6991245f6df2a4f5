#pragma once

#include <cstdint>

#include "referee.h"

namespace armada::faults {

// Plays the world that the seed stands for: a user, a control plane with its machine, executors and
// a remote, under faults; and then with none, until all is at rest. The same seed plays alike.
void PlayWorld(std::uint32_t seed, Tally& tally);

}  // namespace armada::faults
