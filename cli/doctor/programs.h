#pragma once

#include <string>
#include <vector>

#include "core/base/status.h"

namespace armada {

struct ProgramAnswer {
  bool succeeded = false;
  std::string output;  // Both trimmed.
  std::string errors;

  // The line that most likely says why it failed.
  std::string Complaint() const;
};

// Runs the program at argv[0] with no input. One that cannot start, or is killed for taking over 20
// seconds, has not succeeded, and `errors` says why.
ProgramAnswer AskProgram(const std::vector<std::string>& argv);

}  // namespace armada
