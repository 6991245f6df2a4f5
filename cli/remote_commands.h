#pragma once

#include "cli/cli.h"

namespace armada {

// remote add, list, remove and login
void AddRemoteCommands(Cli& cli);

}  // namespace armada
