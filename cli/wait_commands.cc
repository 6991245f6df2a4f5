// armadactl wait, logs

#include "cli/cli.h"
#include "cli/job_output.h"
#include "cli/selector.h"
#include "cli/waiting.h"

namespace armada {
namespace {

struct WaitFlags {
  Command::Words ids;
  std::string queue;
  std::string job_set;
  std::string timeout;
  bool logs = false;
};

StatusOr<int> Wait(Client& client, const WaitFlags& flags) {
  if (flags.ids.empty() == flags.job_set.empty() || (!flags.queue.empty() && !flags.ids.empty())) {
    return InvalidArgument("give either job ids, or --job-set with an optional --queue");
  }
  WaitOptions options{.logs = flags.logs};
  if (!flags.timeout.empty()) {
    const StatusOr<Duration> timeout = ParseDuration(flags.timeout);
    RETURN_IF_ERROR(WithContext(timeout.status(), "--timeout"));
    options.timeout = *timeout;
  }
  return AwaitJobs(
      client, flags.ids.empty() ? SelectJobSet(flags.queue, flags.job_set) : SelectIds(flags.ids),
      options);
}

struct LogsFlags {
  std::string id;
  std::string container;
  bool follow = false;
};

StatusOr<int> Logs(Client& client, const LogsFlags& flags) {
  v1::ReadLogsRequest request;
  request.set_id(Printable(flags.id));
  request.set_container(Printable(flags.container));
  request.set_follow(flags.follow);
  ASSIGN_OR_RETURN(const v1::JobSummary job, CopyOutput(client, request));
  if (job.started_us() == 0 && job.ended_us() != 0) Note(DescribeEnd(job));
  if (job.state() == api::QUEUED) Note("the job has not started; -f waits for it");
  return kSuccess;
}

}  // namespace

void AddWaitCommands(Cli& cli) {
  auto& wait = cli.Keep<WaitFlags>();
  cli.root()
      .Sub("wait", "Wait for jobs to end; exit 0 only if all succeeded")
      .Arguments("ID", wait.ids, "The jobs")
      .Option("--job-set", "NAME", wait.job_set, "Every job of this set")
      .Option("--queue", "NAME", wait.queue, "The set's queue, if several have such a set")
      .Option("--timeout", "DURATION", wait.timeout, "Exit 124 after this long; the jobs go on")
      .Flag("--logs", wait.logs, "Print each job's output when it ends")
      .Examples({"armadactl wait $(armadactl submit -o id -- make)",
                 "armadactl wait --job-set nightly --timeout 20m --logs"})
      .Does(cli.WithClient(Wait, wait));

  auto& logs = cli.Keep<LogsFlags>();
  cli.root()
      .Sub("logs", "Print a job's standard output and error, each to its own stream")
      .Argument("ID", logs.id, "The job")
      .Flag("-f,--follow", logs.follow, "Go on until the job ends")
      .Option("--container", "NAME", logs.container, "Only this container's (default: all)")
      .Examples({"armadactl logs -f ID", "armadactl logs ID > result.csv"})
      .Does(cli.WithClient(Logs, logs));
}

}  // namespace armada
