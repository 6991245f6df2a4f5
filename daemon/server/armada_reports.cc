// schedulerobjects.SchedulerReporting. A report is worked out when asked for, and always in full.

#include <optional>
#include <string>
#include <utility>

#include "core/api/proto/armada/reports.pb.h"
#include "core/base/text.h"
#include "daemon/server/backend.h"
#include "daemon/server/selection.h"
#include "daemon/server/summary.h"

namespace armada {
namespace {

namespace reports = ::schedulerobjects;

StatusOr<std::string> ReportOnAll(const Backend& backend) {
  std::string text;
  RETURN_IF_ERROR(backend.engine.Execute(
      [&](Engine& engine) { text = engine.scheduler().SchedulingReport(engine.runs().view()); }));
  return text;
}

StatusOr<std::string> ReportOnQueue(const Backend& backend, const std::string& name) {
  RETURN_IF_ERROR(
      backend.views.Read([&](ViewReader& views) { return RequireQueue(views, name).status(); }));
  StatusOr<std::string> text = NotFound("queue {} has just been deleted", Excerpt(name));
  RETURN_IF_ERROR(backend.engine.Execute([&](Engine& engine) {
    if (const std::optional<QueueId> queue = engine.db().FindQueueId(name)) {
      text = engine.scheduler().QueueReport(engine.runs().view(), *queue);
    }
  }));
  return text;
}

std::string HowItEnded(const JobRow& job) {
  const std::string reason = Printable(FailureReason(job));
  return fmt::format("Job {} has ended as {}, after {}{}\n", job.id.Ulid(),
                     api::JobState_Name(job.state), Count(job.attempts, "attempt"),
                     reason.empty() ? "" : ": " + reason);
}

StatusOr<std::string> ReportOnJob(const Backend& backend, const std::string& id) {
  JobRow job;
  const auto read = [&](ViewReader& views) {
    ASSIGN_OR_RETURN(job, RequireJob(views, id));
    return OkStatus();
  };
  RETURN_IF_ERROR(backend.views.Read(read));
  if (HasEnded(job.state)) return HowItEnded(job);

  std::optional<std::string> text;
  RETURN_IF_ERROR(backend.engine.Execute([&](Engine& engine) {
    if (engine.db().FindJob(job.number) == nullptr) return;
    text = engine.scheduler().JobReport(engine.runs().view(), job.number);
  }));
  if (text) return *std::move(text);
  RETURN_IF_ERROR(backend.views.Read(read));  // It ended in between.
  return HowItEnded(job);
}

template <typename Report>
StatusOr<Report> As(StatusOr<std::string> text) {
  Report report;
  ASSIGN_OR_RETURN(*report.mutable_report(), std::move(text));
  return report;
}

StatusOr<reports::SchedulingReport> GetSchedulingReport(
    const Backend& backend, const Caller&, const reports::SchedulingReportRequest& request) {
  using Report = reports::SchedulingReport;
  if (request.has_most_recent_for_queue()) {
    return As<Report>(ReportOnQueue(backend, request.most_recent_for_queue().queue_name()));
  }
  if (request.has_most_recent_for_job()) {
    return As<Report>(ReportOnJob(backend, request.most_recent_for_job().job_id()));
  }
  return As<Report>(ReportOnAll(backend));
}

StatusOr<reports::QueueReport> GetQueueReport(const Backend& backend, const Caller&,
                                              const reports::QueueReportRequest& request) {
  return As<reports::QueueReport>(ReportOnQueue(backend, request.queue_name()));
}

StatusOr<reports::JobReport> GetJobReport(const Backend& backend, const Caller&,
                                          const reports::JobReportRequest& request) {
  return As<reports::JobReport>(ReportOnJob(backend, request.job_id()));
}

}  // namespace

void AddArmadaReports(Router& router, const Backend& backend) {
  const std::string service = "/schedulerobjects.SchedulerReporting/";
  router.AddUnary<reports::SchedulingReportRequest>(service + "GetSchedulingReport",
                                                    std::bind_front(GetSchedulingReport, backend));
  router.AddUnary<reports::QueueReportRequest>(service + "GetQueueReport",
                                               std::bind_front(GetQueueReport, backend));
  router.AddUnary<reports::JobReportRequest>(service + "GetJobReport",
                                             std::bind_front(GetJobReport, backend));
}

}  // namespace armada
