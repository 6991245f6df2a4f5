#include "core/base/check.h"
#include "core/base/text.h"
#include "daemon/spark/cluster_jobs.h"
#include "daemon/spark/driver_output.h"
#include "target.h"

namespace armada {

Status Fuzz(std::string_view input) {
  const bool is_trace = FindException(input, input).has_value();
  LastWords(input);

  const SparkSettings settings{.max_workers = 3};
  const StatusOr<SparkRequest> request = ReadSparkRequest(input, "request", settings);
  if (!request.ok()) {
    CHECK(IsUtf8(Message(request.status())), "its error cannot be shown");
    return is_trace ? OkStatus() : request.status();
  }
  sparkv1::Plan plan;
  plan.set_git_commit(std::string(40, 'a'));
  Status status;
  for (std::size_t place = 0; place < request->tasks.size(); ++place) {
    const StatusOr<SparkGang> gang = PlanSparkGang(*request, place, plan, settings);
    status.Update(gang.status());
    if (!gang.ok()) continue;
    sparkv1::Task stored;
    CHECK(stored.ParseFromString(gang->task.SerializeAsString()), "the log could not be read");
    for (const auto& job : gang->jobs) {
      const std::optional<Problem> problem = ValidateJob(job, Strictness::kLenient);
      if (problem) status.Update(InvalidArgument("{}", problem->message));
    }
  }
  return status;
}

}  // namespace armada
