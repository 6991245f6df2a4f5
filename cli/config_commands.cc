// armadactl config

#include "cli/cli.h"

namespace armada {

void AddConfigCommands(Cli&) {}

}  // namespace armada
