#pragma once

#include "daemon/supervisor/cgroups.h"
#include "daemon/supervisor/records.h"

namespace armada {

// Kills what is left of the runs of a supervisor that died, and records them as lost: nobody can
// know how they would have ended.
void EndInheritedRuns(Records& records, const MemoryCgroups& cgroups);

}  // namespace armada
