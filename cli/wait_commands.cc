// armadactl wait, logs

#include <unistd.h>

#include <csignal>
#include <utility>

#include "cli/cli.h"
#include "cli/job_output.h"
#include "cli/report_file.h"
#include "cli/selector.h"
#include "cli/wait_progress.h"
#include "cli/waiting.h"
#include "core/base/text.h"

namespace armada {
namespace {

struct WaitFlags {
  Command::Words ids;
  std::string queue;
  std::string job_set;
  std::string timeout;
  std::string junit;
  bool logs = false;
  bool cancel_on_signal = false;
};

StatusOr<int> RunWait(Client& client, const WaitFlags& flags) {
  if (flags.ids.empty() == flags.job_set.empty() || (!flags.queue.empty() && !flags.ids.empty())) {
    return InvalidArgument("give either job ids, or --job-set with an optional --queue");
  }
  WaitOptions options{.logs = flags.logs, .junit = flags.junit};
  if (!flags.timeout.empty()) {
    const StatusOr<Duration> timeout = ParseDuration(flags.timeout);
    RETURN_IF_ERROR(WithContext(timeout.status(), "--timeout"));
    options.timeout = *timeout;
  }
  if (!flags.junit.empty()) RETURN_IF_ERROR(CheckReportPath(flags.junit));
  const v1::JobSelector jobs =
      flags.ids.empty() ? SelectJobSet(flags.queue, flags.job_set) : SelectIds(flags.ids);
  if (flags.cancel_on_signal) options.cancel_on_signal = jobs;
  // With nothing to tidy up, signals keep their usual effect.
  if (flags.cancel_on_signal || !flags.junit.empty() || WaitProgress::HasBar(flags.logs)) {
    options.interruption.emplace();
  }
  StatusOr<int> code = AwaitJobs(client, jobs, options);
  if (IsClosedPipe(code.status())) return kSignalBase + SIGPIPE;
  return code;
}

struct LogsFlags {
  std::string id;
  std::string container;
  std::string attempt;
  bool follow = false;
};

StatusOr<int> Logs(Client& client, const LogsFlags& flags) {
  v1::ReadLogsRequest request;
  request.set_id(Printable(flags.id));
  request.set_container(Printable(flags.container));
  request.set_follow(flags.follow);
  if (!flags.attempt.empty()) {
    const std::int64_t attempt = ParseInt(flags.attempt).value_or(0);
    if (attempt < 1 || !std::in_range<std::uint32_t>(attempt)) {
      return InvalidArgument("--attempt: '{}' is not an attempt; they count from 1",
                             Excerpt(flags.attempt));
    }
    request.set_attempt(attempt);
  }
  ASSIGN_OR_RETURN(const v1::JobSummary job, CopyOutput(client, request));
  if (request.attempt() != 0) return kSuccess;
  if (job.started_us() == 0 && job.ended_us() != 0) Note(DescribeEnd(job));
  if (job.state() == api::QUEUED) {
    Note(job.attempts() == 0 ? "the job has not started; -f waits for it"
                             : "the job is queued for another attempt; -f waits for it");
  }
  // For a person only: in a script, standard error is the job's own.
  if (job.attempts() > 1 && !flags.follow && TerminalWidth(STDERR_FILENO)) {
    Note(fmt::format("this is attempt {}; --attempt N shows an earlier one", job.attempts()));
  }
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
      .Option("--junit", "FILE", wait.junit, "Write a JUnit XML report, however the wait ends")
      .Flag("--cancel-on-signal", wait.cancel_on_signal, "Cancel the jobs if interrupted")
      .Examples({"armadactl wait $(armadactl submit -o id -- make)",
                 "armadactl wait --job-set nightly --timeout 20m --logs",
                 "armadactl wait --job-set ci-42 --junit report.xml --cancel-on-signal"})
      .Does(cli.WithClient(RunWait, wait));

  auto& logs = cli.Keep<LogsFlags>();
  cli.root()
      .Sub("logs", "Print a job's standard output and error, each to its own stream")
      .Argument("ID", logs.id, "The job")
      .Flag("-f,--follow", logs.follow, "Print every attempt, and go on until the job ends")
      .Option("--attempt", "N", logs.attempt, "Only this attempt's, from 1 (default: the last)")
      .Option("--container", "NAME", logs.container, "Only this container's (default: all)")
      .Examples({"armadactl logs -f ID", "armadactl logs ID > result.csv"})
      .Does(cli.WithClient(Logs, logs));
}

}  // namespace armada
