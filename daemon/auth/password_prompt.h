#pragma once

#include <string>

#include "core/base/status.h"

namespace armada {

// From standard input: on a terminal it is asked for twice and not shown, and otherwise it is the
// only line. For a command that has no other thread, since it handles signals meanwhile.
StatusOr<std::string> ReadNewPassword();

}  // namespace armada
