#pragma once

#include <memory>

#include "daemon/log/shared_log.h"

namespace armada {

// docs/pulsar.md says how the log is laid out. kFailedPrecondition: Pulsar might drop it.
StatusOr<std::unique_ptr<SharedLog>> OpenPulsarLog(const LogSettings& settings);

}  // namespace armada
