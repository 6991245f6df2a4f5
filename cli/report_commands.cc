// armadactl get scheduling-report, queue-report and job-report, with Armada's calls.

#include "cli/cli.h"
#include "cli/ui/terminal.h"
#include "core/api/proto/armada/reports.pb.h"
#include "core/base/text.h"

namespace armada {
namespace {

namespace reports = ::schedulerobjects;

struct ReportFlags {
  std::string queue;
  std::string job;
  int verbosity = 0;
};

template <typename Report, typename Request>
StatusOr<int> ShowReport(Client& client, const std::string& method, const Request& request) {
  ASSIGN_OR_RETURN(const auto reply,
                   client.Call<Report>("/schedulerobjects.SchedulerReporting/" + method, request));
  Print(reply.report());
  if (!reply.report().ends_with('\n')) Print("\n");
  return kSuccess;
}

StatusOr<int> ReportOnAll(Client& client, const ReportFlags& flags) {
  if (!flags.queue.empty() && !flags.job.empty()) {
    return InvalidArgument("give --queue or --job-id, not both");
  }
  reports::SchedulingReportRequest request;
  request.set_verbosity(flags.verbosity);
  if (!flags.queue.empty()) {
    request.mutable_most_recent_for_queue()->set_queue_name(Printable(Trim(flags.queue)));
  } else if (!flags.job.empty()) {
    request.mutable_most_recent_for_job()->set_job_id(Printable(Trim(flags.job)));
  }
  return ShowReport<reports::SchedulingReport>(client, "GetSchedulingReport", request);
}

StatusOr<int> ReportOnQueue(Client& client, const ReportFlags& flags) {
  reports::QueueReportRequest request;
  request.set_queue_name(Printable(Trim(flags.queue)));
  request.set_verbosity(flags.verbosity);
  return ShowReport<reports::QueueReport>(client, "GetQueueReport", request);
}

StatusOr<int> ReportOnJob(Client& client, const ReportFlags& flags) {
  reports::JobReportRequest request;
  request.set_job_id(Printable(Trim(flags.job)));
  return ShowReport<reports::JobReport>(client, "GetJobReport", request);
}

}  // namespace

void AddReportCommands(Cli& cli) {
  auto& flags = cli.Keep<ReportFlags>();
  const std::string verbose = "Ask Armada's server for more; may be repeated";
  cli.Verb("get")
      .Sub("scheduling-report", "Show how each pool is shared, and what waits")
      .Option("--queue", "NAME", flags.queue, "The same as `get queue-report`")
      .Option("--job-id", "ID", flags.job, "The same as `get job-report`")
      .Counted("-v,--verbose", flags.verbosity, verbose)
      .Examples({"armadactl get scheduling-report"})
      .Does(cli.WithClient(ReportOnAll, flags));
  cli.Verb("get")
      .Sub("queue-report", "Show a queue's shares and limits, and what it waits for")
      .Argument("NAME", flags.queue, "The queue")
      .Counted("-v,--verbose", flags.verbosity, verbose)
      .Examples({"armadactl get queue-report nightly"})
      .Does(cli.WithClient(ReportOnQueue, flags));
  cli.Verb("get")
      .Sub("job-report", "Show why a job waits, pool by pool")
      .Argument("ID", flags.job, "The job")
      .Examples({"armadactl get job-report ID"})
      .Does(cli.WithClient(ReportOnJob, flags));
}

}  // namespace armada
