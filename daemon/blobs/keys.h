#pragma once

// The names of blobs. They are part of the stored format.

#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/ids.h"

namespace armada {

// A job's blobs are "<kind>/<this number>/<its id>.<rest>", which is how retention finds them.
constexpr std::uint64_t JobBlobFolder(std::uint64_t job) { return job / 1000; }

// The part of a key where a job's blob has the job's id.
std::string OwnerOfBlob(std::string_view key);

// `container` counts through a pod's init containers and then the others, so that no user's text
// becomes part of a path.
std::string JobLogKey(std::uint64_t job, Id id, std::uint32_t attempt, std::size_t container,
                      bool standard_error);

// Of one stream of one container. By default, retention keeps no more of all logs together.
inline constexpr std::uint64_t kMaxLogStreamBytes = std::uint64_t{10} << 30U;

}  // namespace armada
