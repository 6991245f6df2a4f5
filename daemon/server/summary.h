#pragma once

#include <string>

#include "core/api/proto/armadad/control.pb.h"
#include "daemon/views/rows.h"

namespace armada {

v1::JobSummary Summarize(const JobRow& job);

// Why the job did not succeed. Empty if it did, or has not ended.
std::string FailureReason(const JobRow& job);

}  // namespace armada
