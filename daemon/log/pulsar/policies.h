#pragma once

#include "daemon/log/pulsar/admin.h"

namespace armada::pulsar {

// kFailedPrecondition, with the command that puts it right, if a policy would let Pulsar drop part
// of the log. Warns of those that only cost space or safety. Both topics must exist.
Status CheckPolicies(const Admin& admin);

}  // namespace armada::pulsar
