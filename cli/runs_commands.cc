// armadactl runs

#include "cli/runs_commands.h"

#include <unistd.h>

#include <algorithm>
#include <limits>
#include <map>
#include <thread>

#include "cli/input.h"
#include "cli/ui/display.h"
#include "cli/ui/job_text.h"
#include "cli/ui/table.h"
#include "core/api/codec/encode.h"
#include "core/api/proto/armadad/spark_runs.pb.h"
#include "core/base/ids.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

constexpr std::size_t kMaxRunFileBytes = std::size_t{1} << 20U;
constexpr int kRunsPerPage = 100;
constexpr auto kRunLookInterval = std::chrono::milliseconds(250);

struct RunsFlags {
  std::string argument;
  std::string queue;
  std::string limit = "20";
  std::string output = "text";
  bool wait = false;
  bool active = false;
};

std::string RunsMethod(std::string_view name) {
  return fmt::format("/armadad.v1.SparkRuns/{}", name);
}

StatusOr<v1::SparkRunName> SparkNameOf(const std::string& word) {
  v1::SparkRunName name;
  if (const std::optional<std::int64_t> id = ParseInt(word); id && *id > 0) {
    name.set_run_id(*id);
  } else if (Id::FromUuid(word)) {
    name.set_ident(word);
  } else {
    return InvalidArgument("'{}' is no run's id; `armadactl runs list` shows them", Excerpt(word));
  }
  return name;
}

bool IsFinalized(const v1::SparkRun& run) { return !run.state().result_state().empty(); }

// Its result once it has one, and else its state.
Table::Cell SparkStateOf(const v1::SparkRun& run) {
  const std::string& result = run.state().result_state();
  if (result.empty()) return {run.placement_state(), Colour::kCyan};
  return {result, result == "SUCCESS"                          ? Colour::kGreen
                  : result == "FAILED" || result == "TIMEDOUT" ? Colour::kRed
                                                               : Colour::kYellow};
}

std::string SparkTimeOf(const v1::SparkRun& run) {
  if (run.start_time() == 0) return "";
  const Time end = run.end_time() == 0 ? Now() : FromMicros(run.end_time() * 1000);
  return HumanDuration(std::max(end - FromMicros(run.start_time() * 1000), Duration::zero()));
}

void PrintSparkRun(const v1::SparkRun& run) {
  PrintField(run.task_key().empty() ? "Run" : "Task", std::to_string(run.run_id()));
  PrintField("Name", run.task_key().empty() ? run.run_name() : run.task_key());
  PrintField("Owner", run.creator_user_name());
  PrintField("Queue", run.armada_queue());
  PrintField("Job set", run.armada_job_set());
  PrintField("Job", run.armada_job_id());
  PrintField("Commit", run.git_source().git_snapshot().used_commit());
  PrintField("State", run.placement_state());
  PrintField("Result", run.state().result_state(), SparkStateOf(run).colour);
  PrintField("Message", run.state().state_message());
  if (run.start_time() != 0) PrintField("Started", FormatLocal(run.start_time() * 1000));
  PrintField("Time", SparkTimeOf(run));
  if (run.tasks().empty()) return;
  Table table({{"TASK"}, {"ID", 2}, {"STATE"}, {"TIME", 3, true}, {"DRIVER JOB", 1}, {"MESSAGE"}});
  for (const v1::SparkRun& task : run.tasks()) {
    table.AddRow({{task.task_key()},
                  {std::to_string(task.run_id())},
                  SparkStateOf(task),
                  {SparkTimeOf(task)},
                  {task.armada_job_id()},
                  {task.state().state_message()}});
  }
  Print("\n");
  table.Print();
}

// With `narrate`, each change of a task goes to standard error.
StatusOr<v1::SparkRun> AwaitSparkRun(Client& client, const v1::SparkRunName& name, bool narrate) {
  for (std::map<std::string, std::string> told;; std::this_thread::sleep_for(kRunLookInterval)) {
    ASSIGN_OR_RETURN(v1::SparkRun run, client.Call<v1::SparkRun>(RunsMethod("Get"), name));
    for (const v1::SparkRun& task : run.tasks()) {
      const std::string state = SparkStateOf(task).text;
      if (!narrate || std::exchange(told[task.task_key()], state) == state) continue;
      PrintRawError(Displayable(fmt::format("{}: {}", task.task_key(), state)) + "\n");
    }
    if (IsFinalized(run)) return run;
  }
}

Status PrintSparkErrors(Client& client, const v1::SparkRun& run) {
  for (const v1::SparkRun& task : run.tasks()) {
    if (task.state().result_state() != "FAILED") continue;
    v1::SparkRunName name;
    name.set_run_id(task.run_id());
    ASSIGN_OR_RETURN(const auto output,
                     client.Call<v1::SparkOutput>(RunsMethod("GetOutput"), name));
    if (output.error_trace().empty()) continue;
    PrintRawError(Displayable(fmt::format("--- {} ---", task.task_key())) + "\n");
    for (const std::string_view line : Split(output.error_trace(), '\n')) {
      PrintRawError(TameLine(line, /*keep_colours=*/false) + "\n");
    }
  }
  return OkStatus();
}

StatusOr<int> SubmitRun(Client& client, const RunsFlags& flags) {
  v1::SubmitSparkRunRequest request;
  ASSIGN_OR_RETURN(*request.mutable_text(), ReadInput(flags.argument, kMaxRunFileBytes));
  request.set_file_name(Printable(InputName(flags.argument)));
  request.set_queue(Printable(flags.queue));
  request.set_token(IdSource(RandomSeed()).NextUuid(Now()).Uuid());  // The call may be repeated.
  ASSIGN_OR_RETURN(v1::SparkRun run, client.Call<v1::SparkRun>(RunsMethod("Submit"), request));
  for (const std::string& warning : run.warnings()) Warn(warning);
  if (flags.output == "id") PrintLine("{}", run.run_id());
  if (flags.output == "text") {
    PrintLine("Submitted run {} to queue {}", run.run_id(), Displayable(run.armada_queue()));
  }
  if (flags.wait) {
    RETURN_IF_ERROR(FlushOutput());
    v1::SparkRunName name;
    name.set_run_id(run.run_id());
    ASSIGN_OR_RETURN(run, AwaitSparkRun(client, name, flags.output == "text"));
  }
  if (flags.output == "json") PrintLine("{}", ToJson(run));
  if (!flags.wait) return kSuccess;
  if (flags.output == "text") {
    RETURN_IF_ERROR(PrintSparkErrors(client, run));
    Print("\n");
    PrintSparkRun(run);
  }
  return run.state().result_state() == "SUCCESS" ? kSuccess : kFailure;
}

StatusOr<int> GetRun(Client& client, const RunsFlags& flags) {
  ASSIGN_OR_RETURN(const v1::SparkRunName name, SparkNameOf(flags.argument));
  ASSIGN_OR_RETURN(const auto run, flags.wait ? AwaitSparkRun(client, name, /*narrate=*/false)
                                              : client.Call<v1::SparkRun>(RunsMethod("Get"), name));
  flags.output == "json" ? PrintLine("{}", ToJson(run)) : PrintSparkRun(run);
  return !flags.wait || run.state().result_state() == "SUCCESS" ? kSuccess : kFailure;
}

StatusOr<std::vector<v1::SparkRun>> FindRuns(Client& client, const RunsFlags& flags) {
  const std::optional<std::int64_t> given = ParseInt(flags.limit);
  if (!given || *given < 0) return InvalidArgument("--limit: give a whole number, or 0 for all");
  const std::int64_t limit = *given == 0 ? std::numeric_limits<std::int64_t>::max() : *given;
  v1::ListSparkRunsRequest request;
  request.set_active_only(flags.active);
  request.set_queue(Printable(flags.queue));
  request.set_expand_tasks(flags.output == "json");
  std::vector<v1::SparkRun> runs;
  do {
    request.set_limit(
        static_cast<int>(std::min<std::int64_t>(limit - std::ssize(runs), kRunsPerPage)));
    ASSIGN_OR_RETURN(const auto page, client.Call<v1::SparkRunList>(RunsMethod("List"), request));
    runs.insert(runs.end(), page.runs().begin(), page.runs().end());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty() && std::ssize(runs) < limit);
  if (!request.page_token().empty() && flags.output == "text") {
    Note(fmt::format("these are the newest {}; --limit 0 lists all", limit));
  }
  return runs;
}

StatusOr<int> ListRuns(Client& client, const RunsFlags& flags) {
  ASSIGN_OR_RETURN(const std::vector<v1::SparkRun> runs, FindRuns(client, flags));
  std::vector<std::string> objects;
  Table table({{"ID"}, {"QUEUE", 2}, {"STATE"}, {"SUBMITTED", 1}, {"TIME", 3, true}, {"NAME"}});
  for (const v1::SparkRun& run : runs) {
    if (flags.output == "id") PrintLine("{}", run.run_id());
    if (flags.output == "json") objects.push_back(ToJson(run));
    table.AddRow({{std::to_string(run.run_id())},
                  {run.armada_queue()},
                  SparkStateOf(run),
                  {FormatLocal(run.start_time() * 1000)},
                  {SparkTimeOf(run)},
                  {run.run_name()}});
  }
  if (flags.output == "json") PrintLine("[{}]", Join(objects, ",\n"));
  if (flags.output == "text") runs.empty() ? Note("there are no such runs") : table.Print();
  return kSuccess;
}

StatusOr<int> CancelRun(Client& client, const RunsFlags& flags) {
  ASSIGN_OR_RETURN(const v1::SparkRunName name, SparkNameOf(flags.argument));
  ASSIGN_OR_RETURN(v1::SparkRun run, client.Call<v1::SparkRun>(RunsMethod("Cancel"), name));
  const char* noun = run.task_key().empty() ? "run" : "task";
  if (IsFinalized(run)) {
    Note(fmt::format("{} {} had ended already, as {}", noun, run.run_id(), SparkStateOf(run).text));
  } else if (flags.wait) {
    ASSIGN_OR_RETURN(run, AwaitSparkRun(client, name, /*narrate=*/false));
    PrintLine("The {} {} has ended as {}", noun, run.run_id(), SparkStateOf(run).text);
  } else {
    PrintLine("Cancelling {} {}", noun, run.run_id());
  }
  return kSuccess;
}

}  // namespace

void AddRunsCommands(Cli& cli) {
  constexpr const char* kIdHelp = "The id of a run, or of one of its tasks";
  auto& flags = cli.Keep<RunsFlags>();
  Command& runs = cli.root()
                      .Sub("runs", "Run Spark applications, each on a cluster of its own")
                      .Examples({"armadactl runs submit etl.yaml --wait", "armadactl runs list"});
  runs.Sub("submit", "Submit a run, written as for Databricks' runs API")
      .Argument("FILE", flags.argument, "JSON or YAML; - is standard input")
      .Option("--queue", "NAME", flags.queue, "In place of the file's or the server's choice")
      .Flag("--wait", flags.wait, "Wait until it is finalized; exit 1 unless it succeeded")
      .Choice("-o,--output", {"text", "id", "json"}, flags.output, "What to print")
      .Examples({"armadactl runs submit etl.yaml --wait"})
      .Does(cli.WithClient(SubmitRun, flags));
  runs.Sub("get", "Show a run and its tasks")
      .Argument("ID", flags.argument, kIdHelp)
      .Flag("--wait", flags.wait, "Wait until it is finalized; exit 1 unless it succeeded")
      .Choice("-o,--output", {"text", "json"}, flags.output, "What to print")
      .Examples({"armadactl runs get ID -o json"})
      .Does(cli.WithClient(GetRun, flags));
  runs.Sub("list", "List runs, the newest first")
      .Flag("--active", flags.active, "Only those that are not finalized")
      .Option("--queue", "NAME", flags.queue, "Only this queue's")
      .Option("--limit", "N", flags.limit, "At most this many (default: 20; 0 for all)")
      .Choice("-o,--output", {"text", "id", "json"}, flags.output, "What to print")
      .Examples({"armadactl runs list --active"})
      .Does(cli.WithClient(ListRuns, flags));
  runs.Sub("cancel", "Cancel a run, or one of its tasks")
      .Argument("ID", flags.argument, kIdHelp)
      .Flag("--wait", flags.wait, "Wait until nothing is left of it")
      .Examples({"armadactl runs cancel ID --wait"})
      .Does(cli.WithClient(CancelRun, flags));
}

}  // namespace armada
