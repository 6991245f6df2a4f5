#pragma once

#include "cli/cli.h"

namespace armada {

void AddRunsCommands(Cli& cli);

}  // namespace armada
