#pragma once

#include "core/api/proto/armadad/lookout.pb.h"
#include "daemon/views/view_reader.h"

namespace armada {

// Which of a set's jobs come after which.
StatusOr<v1::JobGraph> GraphOf(ViewReader& views, JobSetId job_set);

}  // namespace armada
