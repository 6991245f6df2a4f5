#pragma once

#include "cli/cli.h"

namespace armada {

void AddPruneCommand(Cli& cli);

}  // namespace armada
