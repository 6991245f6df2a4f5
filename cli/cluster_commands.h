#pragma once

#include "cli/cli.h"

namespace armada {

// cluster init and join-command; get and delete join-token.
void AddClusterCommands(Cli& cli);

}  // namespace armada
