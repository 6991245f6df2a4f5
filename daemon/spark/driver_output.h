#pragma once

// What a member of a cluster wrote, and what that says of a failure.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/server/backend.h"

namespace armada {

struct OutputTail {
  std::string text;  // Valid UTF-8.
  bool truncated = false;
};

// The end of one stream of the job's last attempt. kNotFound if it was pruned.
StatusOr<OutputTail> ReadOutputTail(const Backend& backend, JobNumber job, bool standard_error,
                                    std::size_t max_bytes);

struct DriverError {
  std::string summary;  // One line.
  std::string trace;
};

// The exception that ended a Python or a Java program, if one did.
std::optional<DriverError> FindException(std::string_view output, std::string_view errors);
// The last line, and those that led up to it.
DriverError LastWords(std::string_view text);

}  // namespace armada
