// armadad.v1.Retention/Prune

#include <functional>

#include "core/api/proto/armadad/retention.pb.h"
#include "core/base/text.h"
#include "daemon/retention/retention.h"

namespace armada {
namespace {

constexpr Duration kLongestAge = std::chrono::days(100 * 365);

StatusOr<KeepLimits> LimitsOf(const v1::PruneRequest& request, const KeepLimits& configured) {
  KeepLimit given;
  if (request.has_max_age_us()) given.max_age = Duration(request.max_age_us());
  if (request.has_max_bytes()) given.max_bytes = request.max_bytes();
  if (request.max_age_us() < 0 || request.max_bytes() < 0 || given.max_age > kLongestAge) {
    return InvalidArgument("give an age of 0 to 100 years, and a size of 0 or more");
  }
  KeepLimits limits = configured;
  if (given.max_age || given.max_bytes) {
    limits = {.history_counts_logs = true};
    (request.logs_only() ? limits.logs : limits.history) = given;
  }
  if (request.logs_only()) limits.history = {};
  return limits;
}

StatusOr<v1::PruneReply> Prune(Retention* retention, const Caller&,
                               const v1::PruneRequest& request) {
  PruneOrder order{.scope = {request.queue(), request.job_set()}, .dry_run = request.dry_run()};
  ASSIGN_OR_RETURN(order.limits, LimitsOf(request, retention->policy().limits));
  ASSIGN_OR_RETURN(const PruneReport report, retention->Prune(order));
  v1::PruneReply reply;
  reply.set_jobs(report.jobs);
  reply.set_logs(report.logs);
  reply.set_history_bytes(report.history_bytes);
  reply.set_log_bytes(report.log_bytes);
  reply.set_output_bytes(report.output_bytes);
  reply.set_snapshot_bytes(report.snapshot_bytes);
  reply.set_jobs_held_back(report.held_back);
  reply.set_problem(Printable(Message(report.problem)));
  return reply;
}

}  // namespace

void AddPruneMethod(Router& router, Retention& retention) {
  router.AddUnary<v1::PruneRequest>("/armadad.v1.Retention/Prune",
                                    std::bind_front(Prune, &retention));
}

}  // namespace armada
