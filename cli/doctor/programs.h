#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"

namespace armada {

// Its path in one of `folders`, which are written as in PATH. Empty if it is in none.
std::string FindProgramIn(std::string_view folders, std::string_view name);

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
