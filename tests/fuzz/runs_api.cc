#include "core/base/check.h"
#include "core/base/text.h"
#include "daemon/spark/cluster_jobs.h"
#include "daemon/spark/driver_output.h"
#include "target.h"

namespace armada {

void Fuzz(std::string_view input) {
  FindException(input, input);
  LastWords(input);

  const SparkSettings settings{.max_workers = 3};
  const StatusOr<SparkRequest> request = ReadSparkRequest(input, "request", settings);
  if (!request.ok()) {
    CHECK(IsUtf8(Message(request.status())), "its error cannot be shown");
    return;
  }
  for (std::size_t place = 0; place < request->tasks.size(); ++place) {
    const StatusOr<SparkGang> gang = PlanSparkGang(*request, place, {}, settings);
    if (!gang.ok()) continue;
    sparkv1::Task stored;
    CHECK(stored.ParseFromString(gang->task.SerializeAsString()), "the log could not be read");
    for (const auto& job : gang->jobs) ValidateJob(job, Strictness::kLenient);
  }
}

}  // namespace armada
