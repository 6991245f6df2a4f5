#pragma once

// Files that the user names, where "-" is standard input.

#include <unistd.h>

#include <cstddef>
#include <string>

#include "core/base/files.h"

namespace armada {

// What messages call it.
inline std::string InputName(const std::string& path) { return path == "-" ? "<stdin>" : path; }

// kOutOfRange past `max_bytes`.
inline StatusOr<std::string> ReadInput(const std::string& path, std::size_t max_bytes) {
  return path == "-" ? ReadAll(STDIN_FILENO, InputName(path), max_bytes)
                     : ReadFile(path, max_bytes);
}

}  // namespace armada
