#pragma once

// Turns a task into the gang that is its cluster.

#include <cstddef>
#include <cstdint>

#include "core/spec/job_spec.h"
#include "daemon/spark/run_request.h"
#include "daemon/views/spark_rows.h"

namespace armada {

// start.sh has the same three.
inline constexpr std::uint16_t kSparkMasterPort = 17'077;
inline constexpr std::uint16_t kSparkRestPort = 16'066;
inline constexpr std::uint16_t kSparkUiPort = 18'088;

struct SparkGang {
  sparkv1::Task task;                           // With no job's number yet.
  std::vector<api::JobSubmitRequestItem> jobs;  // The master, and then the workers.
};

// For the task at `place`. `plan` has the run's id and its commit.
StatusOr<SparkGang> PlanSparkGang(const SparkRequest& request, std::size_t place,
                                  const sparkv1::Plan& plan, const SparkSettings& settings);

}  // namespace armada
