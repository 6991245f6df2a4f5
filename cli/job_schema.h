#pragma once

#include <string>

namespace armada {

// A JSON Schema (draft 7) of one document of a job file, on one line. It holds keys to their usual
// spelling and refuses unknown ones, where `submit` only warns. What spans fields, such as a
// request above its limit, is left to `submit --dry-run`.
std::string JobFileSchema();

}  // namespace armada
