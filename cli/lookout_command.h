#pragma once

#include "cli/cli.h"

namespace armada {

void AddLookoutCommand(Cli& cli);

}  // namespace armada
