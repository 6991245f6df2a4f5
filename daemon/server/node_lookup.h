#pragma once

#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/jobdb/job_db.h"

namespace armada {

// The nodes with this executor and this name, either of which may be empty for any. One that is no
// longer declared counts, since it may still have runs. If there are none, says what there is,
// unless all the nodes of an executor that has joined were asked for.
StatusOr<std::vector<NodeId>> RequireNodes(const JobDb& db, const std::string& executor,
                                           const std::string& name);

}  // namespace armada
