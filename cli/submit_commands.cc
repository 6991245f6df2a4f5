// armadactl run, submit

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include <absl/container/flat_hash_map.h>

#include "cli/cli.h"
#include "cli/input.h"
#include "cli/job_options.h"
#include "cli/report_file.h"
#include "cli/signals.h"
#include "cli/submission.h"
#include "cli/waiting.h"
#include "core/base/text.h"
#include "core/spec/annotations.h"
#include "core/spec/job_file.h"
#include "core/spec/limits.h"

namespace armada {
namespace {

struct SubmitFlags {
  Command::Words files;
  std::optional<Command::Words> command;
  JobOptions job;
  std::string output = "text";
  std::string junit;
  std::string on;
  bool dry_run = false;
  bool strict = false;
  bool wait = false;
  bool logs = false;
};

void ChoosePlace(const std::string& place, SubmitPlan& plan) {
  if (place.empty()) return;
  for (api::JobSubmitRequest& request : plan.requests) {
    for (api::JobSubmitRequestItem& job : *request.mutable_job_request_items()) {
      (*job.mutable_annotations())[std::string(annotation::kOn)] = Printable(place);
    }
  }
}

StatusOr<SubmitPlan> PlanCommand(const SubmitFlags& flags) {
  SubmitPlan plan;
  ASSIGN_OR_RETURN(plan.requests.emplace_back(), MakeCommandJob(flags.job, *flags.command));
  ASSIGN_OR_RETURN(plan.array_items, ReadArrayItems(flags.job));
  plan.describe = [](std::size_t, const Problem& problem) {
    return DescribeOptionProblem(problem);
  };
  ChoosePlace(flags.on, plan);
  return plan;
}

StatusOr<SubmitPlan> PlanFile(const SubmitFlags& flags) {
  const std::string& path = flags.files.front();
  const std::string name = InputName(path);
  StatusOr<std::string> text = ReadInput(path, kMaxJobFileBytes);
  if (!text.ok()) {
    return InvalidArgument("{}; {}", Message(text.status()),
                           absl::IsOutOfRange(text.status())
                               ? "split it into several files"
                               : "give a job file, or a command after --");
  }
  ASSIGN_OR_RETURN(JobFile file,
                   JobFile::Read(*std::move(text), name,
                                 flags.strict ? Strictness::kStrict : Strictness::kLenient));
  for (const std::string& warning : file.warnings()) Warn(warning);
  SubmitPlan plan{.requests = std::move(file.requests())};
  plan.describe = [read = std::make_shared<JobFile>(std::move(file))](std::size_t job,
                                                                      const Problem& problem) {
    return read->Describe(job, problem);
  };
  ChoosePlace(flags.on, plan);
  return plan;
}

StatusOr<SubmitPlan> PlanSubmit(const SubmitFlags& flags) {
  if (flags.files.size() + (flags.command ? 1 : 0) != 1) {
    return InvalidArgument(
        "give one job file, or a command after --, as in `armadactl submit -- make -j4`");
  }
  if (flags.command) {
    if (flags.strict) return InvalidArgument("--strict is for job files; leave it out");
    return PlanCommand(flags);
  }
  if (flags.job != JobOptions()) {
    return InvalidArgument(
        "job options such as --queue are for a command after --; a job file states its own");
  }
  return PlanFile(flags);
}

// The jobs that the submit created. A duplicate is somebody else's to cancel.
std::optional<v1::JobSelector> OwnJobs(const Submitted& submitted) {
  if (std::ranges::all_of(submitted.jobs, &Submitted::Job::duplicate)) return std::nullopt;
  v1::JobSelector selector;
  selector.set_submit_id(submitted.submit_id);
  return selector;
}

// A signal that comes while the daemon is starting leaves nothing to cancel.
StatusOr<Submitted> SendUnlessInterrupted(Client& client, SubmitPlan& plan,
                                          const std::optional<Interruption>& interruption) {
  RETURN_IF_ERROR(client.Connect());
  if (interruption) interruption->ExitIfInterrupted();
  return SendJobs(client, plan);
}

// As in `armadactl run -- yes | head`: nobody is left to read about the jobs.
StatusOr<int> CancelForClosedOutput(Client& client, const Submitted& submitted,
                                    const Status& cause) {
  if (const std::optional<v1::JobSelector> jobs = OwnJobs(submitted)) {
    RETURN_IF_ERROR(CancelJobs(client, *jobs, "its output was closed"));
  }
  if (IsClosedPipe(cause)) return kSignalBase + SIGPIPE;
  return WithContext(cause, "cancelled");
}

void NoteDuplicates(const Submitted& submitted) {
  if (const auto duplicates = std::ranges::count_if(submitted.jobs, &Submitted::Job::duplicate)) {
    Note(fmt::format("{} by clientId; the first id is shown", Count(duplicates, "duplicate")));
  }
}

// Standard output has Armada's lines and no more.
void PrintText(const SubmitPlan& plan, const Submitted& submitted) {
  const auto duplicates = std::ranges::count_if(submitted.jobs, &Submitted::Job::duplicate);
  if (plan.dry_run) {
    Note(fmt::format(
        "dry run: {} would be queued{}", Count(submitted.jobs.size() - duplicates, "job"),
        duplicates == 0 ? "" : fmt::format(" ({} left out)", Count(duplicates, "duplicate"))));
    return;
  }
  for (const Submitted::Job& job : submitted.jobs) {
    PrintLine("Submitted job with id {} to job set {}", job.id,
              Printable(plan.requests[job.request].job_set_id()));
  }
  NoteDuplicates(submitted);
}

void PrintIds(const Submitted& submitted) {
  for (const Submitted::Job& job : submitted.jobs) {
    if (!job.id.empty()) PrintLine("{}", job.id);
  }
  NoteDuplicates(submitted);
}

using EndedJobs = absl::flat_hash_map<std::string, v1::JobSummary>;

void PrintJson(const SubmitPlan& plan, const Submitted& submitted, const EndedJobs& ended) {
  JsonArrayPrinter array;
  for (const Submitted::Job& job : submitted.jobs) {
    const api::JobSubmitRequest& request = plan.requests[job.request];
    const auto summary = ended.find(job.id);
    JsonObject item = summary != ended.end() ? JobJson(summary->second)
                                             : JsonObject()
                                                   .TextOrNull("id", job.id)
                                                   .Text("queue", request.queue())
                                                   .Text("jobSet", request.job_set_id());
    array.Add(item.Value("duplicate", job.duplicate));
  }
  array.Close();
}

StatusOr<int> Submit(Client& client, const SubmitFlags& flags) {
  if (flags.logs && !flags.wait) return InvalidArgument("--logs needs --wait");
  if (!flags.junit.empty() && !flags.wait) return InvalidArgument("--junit needs --wait");
  if (!flags.junit.empty()) RETURN_IF_ERROR(CheckReportPath(flags.junit));
  ASSIGN_OR_RETURN(SubmitPlan plan, PlanSubmit(flags));
  plan.dry_run = flags.dry_run;
  plan.follows = flags.wait && !flags.dry_run;
  RETURN_IF_ERROR(PinSources(client, plan));
  RETURN_IF_ERROR(client.LogIn());
  std::optional<Interruption> interruption;
  if (plan.follows) interruption.emplace();

  ASSIGN_OR_RETURN(const Submitted submitted, SendUnlessInterrupted(client, plan, interruption));
  if (flags.output == "text") PrintText(plan, submitted);
  if (flags.output == "id") PrintIds(submitted);
  const bool json = flags.output == "json";
  EndedJobs ended;
  StatusOr<int> code = kSuccess;
  if (plan.follows) {
    const Status shown = FlushOutput();
    if (!shown.ok()) return CancelForClosedOutput(client, submitted, shown);
    v1::JobSelector jobs = OwnJobs(submitted).value_or(v1::JobSelector());
    for (const Submitted::Job& job : submitted.jobs) {
      if (job.duplicate) jobs.add_ids(job.id);
    }
    WaitOptions options{.logs = flags.logs,
                        .output_is_taken = json || flags.output == "id",
                        .junit = flags.junit,
                        .job_count = static_cast<std::uint64_t>(
                            std::ranges::count(submitted.jobs, false, &Submitted::Job::duplicate)),
                        .interruption = interruption,
                        .cancel_on_signal = OwnJobs(submitted)};
    if (json) options.on_end = [&](const v1::JobSummary& job) { ended[job.id()] = job; };
    code = AwaitJobs(client, jobs, options);
    if (absl::IsAborted(code.status())) {
      return CancelForClosedOutput(client, submitted, code.status());
    }
  }
  if (json) PrintJson(plan, submitted, ended);
  return code;
}

StatusOr<int> RunAsJob(Client& client, const SubmitFlags& flags) {
  if (!flags.command)
    return InvalidArgument("give a command after --, as in `armadactl run -- make`");
  if (flags.job.IsArray()) {
    SubmitFlags waiting = flags;
    waiting.wait = waiting.logs = true;
    waiting.output = "none";
    return Submit(client, waiting);
  }
  if (!flags.junit.empty()) RETURN_IF_ERROR(CheckReportPath(flags.junit));
  ASSIGN_OR_RETURN(SubmitPlan plan, PlanCommand(flags));
  plan.follows = true;
  RETURN_IF_ERROR(PinSources(client, plan));
  RETURN_IF_ERROR(client.LogIn());
  Interruption interruption;
  if (struct stat input{}; TerminalWidth(STDERR_FILENO) && fstat(STDIN_FILENO, &input) == 0 &&
                           (S_ISFIFO(input.st_mode) || S_ISREG(input.st_mode))) {
    Note("a job has no standard input; have it read a file");
  }
  ASSIGN_OR_RETURN(const Submitted submitted, SendUnlessInterrupted(client, plan, interruption));

  const std::string& id = submitted.jobs.front().id;
  bool reported = false;
  const StatusOr<v1::JobSummary> job = StreamJob(
      client, id,
      {.junit = flags.junit, .interruption = interruption, .cancel_on_signal = OwnJobs(submitted)},
      reported);
  if (absl::IsAborted(job.status())) return CancelForClosedOutput(client, submitted, job.status());
  RETURN_IF_ERROR(WithContext(job.status(), fmt::format("job {} was queued, and may run on", id)));

  // A plain exit speaks for itself, as it would in a shell.
  const v1::Outcome& outcome = job->outcome();
  const bool retry_refused = job->state() == api::FAILED && job->reason() != outcome.message();
  const bool plain = outcome.cause() == v1::CAUSE_EXITED &&
                     outcome.message().find("cannot keep") == std::string::npos;
  if (!plain || retry_refused) PrintRawError(DescribeEnd(*job) + "\n");
  interruption.ExitIfInterrupted();
  if (CountsAsSuccess(*job)) return reported ? kSuccess : kFailure;
  return outcome.exit_code() != 0 ? outcome.exit_code() : kFailure;
}

}  // namespace

void AddSubmitCommands(Cli& cli) {
  auto& run = cli.Keep<SubmitFlags>();
  run.job.AddTo(cli.root()
                    .Sub("run", "Run `-- COMMAND` as a job, stream its output, and exit as it did")
                    .TakesCommand(run.command)
                    .Option("--junit", "FILE", run.junit, "Write a JUnit XML report")
                    .Option("--on", "REMOTE", run.on,
                            "Run it on this remote, or `local`, whatever its queue's route")
                    .Examples({"armadactl run -- make test",
                               "armadactl run --cpu 4 --memory 8Gi --time-limit 1h -- ./train.py",
                               "armadactl run -- sh -c 'sort big.txt | uniq -c > counts.txt'"})
                    .Does(cli.WithClient(RunAsJob, run)));

  auto& submit = cli.Keep<SubmitFlags>();
  submit.job.AddTo(
      cli.root()
          .Sub("submit", "Queue the jobs of a file, or `-- COMMAND`")
          .Arguments("FILE", submit.files,
                     "An Armada job file in YAML or JSON; - is standard input")
          .TakesCommand(submit.command)
          .Flag("--dry-run", submit.dry_run, "Check everything, and queue nothing")
          .Flag("--strict", submit.strict,
                "Refuse unknown keys, and all that Armada's server would")
          .Option("--on", "REMOTE", submit.on,
                  "Run them on this remote, or `local`, whatever their queue's route")
          .Flag("--wait", submit.wait, "Wait for the jobs; an interrupt cancels them")
          .Flag("--logs", submit.logs, "With --wait, print each job's output when it ends")
          .Option("--junit", "FILE", submit.junit, "With --wait, write a JUnit XML report")
          .Choice("-o,--output", {"text", "json", "id"}, submit.output, "What to print")
          .Examples({"armadactl submit jobs.yaml --wait --logs",
                     "armadactl submit --job-set nightly --memory 2Gi -- ./backup.sh",
                     "./generate-jobs | armadactl submit - -o id"})
          .Does(cli.WithClient(Submit, submit)));
}

}  // namespace armada
