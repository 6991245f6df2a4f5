#pragma once

namespace armada {

class Cli;

void AddDoctorCommand(Cli& cli);

}  // namespace armada
