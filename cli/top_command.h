#pragma once

namespace armada {

class Cli;

void AddTopCommand(Cli& cli);

}  // namespace armada
