#pragma once

namespace armada {

class Cli;

void AddOutputsCommand(Cli& cli);  // get outputs

}  // namespace armada
