#pragma once

#include <memory>

#include "daemon/log/shared_log.h"

namespace armada {

StatusOr<std::unique_ptr<SharedLog>> OpenPostgresLog(const LogSettings& settings);

}  // namespace armada
