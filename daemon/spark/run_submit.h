#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/api/proto/armadad/spark_runs.pb.h"
#include "daemon/spark/conductor.h"
#include "daemon/spark/spark_settings.h"

namespace armada {

struct SubmittedSparkRun {
  std::int64_t id = 0;
  std::vector<std::string> warnings;
};

// Logs the run and all of its jobs in one commit. A token that the caller has used before gives the
// run of that time.
StatusOr<SubmittedSparkRun> SubmitSparkRun(const Backend& backend, const SparkSettings& settings,
                                           SparkConductor& conductor, const Caller& caller,
                                           const v1::SubmitSparkRunRequest& sent);

}  // namespace armada
