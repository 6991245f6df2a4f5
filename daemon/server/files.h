#pragma once

#include "daemon/server/backend.h"

namespace armada {

// armadad.v1.Files
void AddFileMethods(Router& router, const Backend& backend);

}  // namespace armada
