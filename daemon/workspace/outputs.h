#pragma once

// The files that an attempt leaves, as one blob: their contents one after another, then a
// v1::Outputs as its trailer.

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/ids.h"
#include "core/git/parts.h"

namespace armada {

std::string OutputsKey(std::uint64_t job, Id id, std::uint32_t attempt);

// Writes the blob of what the patterns match in `folder`, which is inside `top`. A folder that
// matches is taken whole. No link below `top` is followed.
Status PackOutputs(const std::string& top, const std::string& folder,
                   const std::vector<std::string>& patterns, int blob);

StatusOr<v1::Outputs> ListOutputs(int blob);

}  // namespace armada
