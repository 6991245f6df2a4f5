#pragma once

// The keys under `scheduling:`, which docs/configuration.md describes.

#include <string_view>
#include <vector>

#include "core/config/section.h"
#include "core/scheduler/policy.h"

namespace armada {

// `node` is the map at `path`: "scheduling", or empty for the root of a simulator's file. Armada's
// keys that mean nothing here get a warning; so do unknown keys, unless `diagnostics` is strict.
StatusOr<Policy> ReadPolicy(const YamlNode& node, std::string_view path, Diagnostics& diagnostics);

// The same, as part of a larger reading.
Policy ReadPolicy(const Setting& scheduling);

// A list of {key, value, effect}. The effect is NoSchedule if it is not given.
std::vector<logv1::Taint> ReadTaints(const Setting& list);

}  // namespace armada
