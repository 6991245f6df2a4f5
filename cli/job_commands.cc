// armadactl get jobs, describe job

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "cli/cli.h"
#include "cli/ui/job_text.h"
#include "cli/ui/table.h"
#include "cli/workspace.h"
#include "core/api/codec/encode.h"
#include "core/base/amounts.h"
#include "core/base/text.h"
#include "core/base/time.h"
#include "core/spec/annotations.h"
#include "core/spec/command_line.h"
#include "core/spec/dependencies.h"
#include "core/spec/gang.h"
#include "core/spec/quantity.h"
#include "core/spec/retries.h"

namespace armada {
namespace {

// A terminal shows only the newest jobs, unless asked for all.
constexpr std::uint32_t kJobsOnTerminal = 100;

struct ListFlags {
  std::string queue;
  std::string job_set;
  std::string executor;
  std::string node;
  std::string on;
  Command::Words states;
  std::string output = "table";
  bool all = false;
};

StatusOr<api::JobState> ParseState(std::string_view text) {
  std::vector<std::string> names;
  for (const api::JobState state :
       {api::QUEUED, api::LEASED, api::PENDING, api::RUNNING, api::SUCCEEDED, api::FAILED,
        api::CANCELLED, api::PREEMPTED, api::REJECTED}) {
    if (EqualsIgnoringCase(text, StateName(state))) return state;
    names.push_back(Lower(StateName(state)));
  }
  return InvalidArgument("--state: '{}' is not a state; use one of: {}", Excerpt(text),
                         Join(names, ", "));
}

std::string PeakMemory(const v1::Outcome& outcome) {
  return outcome.peak_memory_bytes() > 0 ? HumanBytes(outcome.peak_memory_bytes()) : "";
}

std::string CpuTime(const v1::Outcome& outcome) {
  return outcome.peak_memory_bytes() > 0 ? HumanDuration(Duration(outcome.cpu_time_us())) : "";
}

std::string ExitCodeText(const v1::Outcome& outcome) {
  return outcome.has_exit_code() ? std::to_string(outcome.exit_code()) : "";
}

// The last but one is left out unless a job is on an executor that has joined, or a remote.
std::vector<Table::Cell> CellsOf(const v1::JobSummary& job) {
  return {{job.id()},
          {job.queue()},
          {job.job_set()},
          {StateName(job.state()), StateColour(job.state())},
          {ExitCodeText(job.outcome())},
          {RunTime(job)},
          {CpuTime(job.outcome())},
          {PeakMemory(job.outcome())},
          {job.remote().empty() ? job.node()
                                : job.remote() + (job.node().empty() ? "" : ":") + job.node()},
          {(job.superseded_by().empty() ? "" : "(rerun since) ") + ListedName(job)}};
}

void PrintTable(std::vector<std::vector<Table::Cell>> rows, bool with_nodes) {
  Table table;
  const auto add = [&](std::vector<Table::Cell> cells) {
    if (!with_nodes) cells.erase(cells.end() - 2);
    table.AddRow(std::move(cells));
  };
  add({{"ID"},
       {"QUEUE"},
       {"JOB SET"},
       {"STATE"},
       {"EXIT"},
       {"TIME"},
       {"CPU"},
       {"MEMORY"},
       {"NODE"},
       {"NAME"}});
  for (std::vector<Table::Cell>& row : rows) add(std::move(row));
  table.Print();
}

bool IsInPlace(const ListFlags& flags, const v1::JobSummary& job) {
  return (flags.executor.empty() || flags.executor == job.executor()) &&
         (flags.node.empty() || flags.node == job.node()) &&
         (flags.on.empty() || flags.on == (job.remote().empty() ? kLocalName : job.remote()));
}

StatusOr<int> List(Client& client, const ListFlags& flags) {
  v1::ListJobsRequest request;
  request.set_queue(flags.queue);
  request.set_job_set(flags.job_set);
  for (const std::string& states : flags.states) {
    for (const std::string_view name : Split(states, ',')) {
      ASSIGN_OR_RETURN(const api::JobState state, ParseState(name));
      request.add_states(state);
    }
  }
  const bool as_table = flags.output == "table";
  const bool all = flags.all || !flags.executor.empty() || !flags.node.empty() || !flags.on.empty();
  if (as_table && !all && TerminalWidth(STDOUT_FILENO)) request.set_newest(kJobsOnTerminal);

  std::vector<std::vector<Table::Cell>> rows;
  bool with_nodes = false;
  JsonArrayPrinter array;
  std::string last_id;
  std::size_t count = 0;
  RETURN_IF_ERROR(client.Stream<v1::JobPage>(
      "/armadad.v1.Batch/ListJobs", request, [&](const v1::JobPage& page) {
        for (const v1::JobSummary& job : page.jobs()) {
          if (job.id() <= last_id) continue;  // A stream that is resumed starts over. Ids rise.
          last_id = job.id();
          if (!IsInPlace(flags, job)) continue;
          ++count;
          if (as_table) {
            rows.push_back(CellsOf(job));
            with_nodes = with_nodes || IsElsewhere(job.executor()) || !job.remote().empty();
          } else if (flags.output == "json") {
            array.Add(JobJson(job));
          } else {
            PrintLine("{}", job.id());
          }
        }
        return OkStatus();
      }));

  if (flags.output == "json") array.Close();
  if (as_table && count == 0) Note("no jobs match");
  if (as_table && count > 0) PrintTable(std::move(rows), with_nodes);
  if (count > 0 && count == request.newest()) {
    Note(fmt::format("these are the newest {}; --all shows the rest", count));
  }
  return kSuccess;
}

struct DescribeFlags {
  std::string id;
  std::string output = "text";
};

void PrintSpec(const api::JobSubmitRequestItem& spec) {
  const k8s::PodSpec& pod = spec.pod_spec();
  std::vector<std::string> requests;
  for (const auto& [resource, amount] : PodRequests(pod)) {
    requests.push_back(HumanAmount(resource, amount));
  }
  PrintField("Requests", Join(requests, ", "));
  std::vector<std::string> selector;
  for (const auto& label : pod.nodeselector()) selector.push_back(label.first + "=" + label.second);
  std::ranges::sort(selector);
  PrintField("Nodes", Join(selector, ", "));
  if (spec.namespace_() != "default") PrintField("Namespace", spec.namespace_());
  if (pod.has_activedeadlineseconds()) {
    PrintField("Time limit", fmt::format("{}s", pod.activedeadlineseconds()));
  }
  if (RetriesOf(spec) > 0) PrintField("Retries", fmt::format("up to {}", RetriesOf(spec)));
  if (const std::optional<GangSpec> gang = GangOf(spec)) {
    PrintField("Gang", fmt::format("{}, of {}", gang->id, gang->cardinality));
  }
  for (const Dependency& dependency : DependenciesOf(spec)) {
    PrintField(dependency.annotation == annotation::kAfter      ? "After"
               : dependency.annotation == annotation::kAfterAny ? "After any"
                                                                : "After failure",
               Join(dependency.parents, ", "));
  }
  const bool several = pod.initcontainers_size() + pod.containers_size() > 1;
  for (const auto* list : {&pod.initcontainers(), &pod.containers()}) {
    for (const k8s::Container& container : *list) {
      PrintField(list == &pod.containers() ? "Command"
                 : IsSidecar(container)    ? "Sidecar"
                                           : "Init",
                 (several ? container.name() + ": " : "") + CommandLineOf(container));
    }
  }
}

void PrintAttempt(int number, const v1::JobDescription::Attempt& attempt) {
  const v1::Outcome& outcome = attempt.outcome();
  PrintField(
      fmt::format("Attempt {}", number),
      fmt::format("run {} on {}", attempt.run_id(), PlaceText(attempt.executor(), attempt.node())));
  if (const v1::RunDetail::Remote& remote = attempt.detail().remote(); !remote.name().empty()) {
    PrintField("  Remote", fmt::format("{}, as job {} of queue {}", remote.name(), remote.job_id(),
                                       remote.queue()));
  }
  for (const v1::RunDetail::Address& entry : attempt.detail().ingress()) {
    PrintField("  Ingress", fmt::format("port {} at {}", entry.port(), entry.address()));
  }
  std::vector<std::string> usage;
  for (const v1::RunDetail::Quantity& most : attempt.detail().usage().most()) {
    const StatusOr<std::int64_t> amount = ParseAmount(most.resource(), most.quantity());
    if (amount.ok()) usage.push_back(HumanAmount(most.resource(), *amount));
  }
  if (!attempt.has_outcome()) PrintField("  Using", Join(usage, ", "));
  if (attempt.has_outcome()) {
    const std::string category = CategoryText(outcome);
    PrintField("  Outcome",
               DescribeOutcome(outcome) + (category.empty() ? "" : " (" + category + ")"));
  }
  if (outcome.containers_size() < 2) return;
  for (const v1::ContainerOutcome& container : outcome.containers()) {
    PrintField("  Container",
               fmt::format("{}: {}", container.name(),
                           container.message().empty() ? "succeeded" : container.message()));
  }
}

const char* WhyStopping(const v1::JobDescription& description) {
  if (description.summary().ended_us() != 0) return "";
  if (description.cancel_requested()) return " (being cancelled)";
  return description.being_preempted() ? " (being preempted)" : "";
}

void PrintDescription(const v1::JobDescription& description,
                      const api::JobSubmitRequestItem& spec) {
  const v1::JobSummary& job = description.summary();
  PrintField("Job", job.id());
  if (job.name() != Printable(CommandLineOf(spec.pod_spec().containers(0)))) {
    PrintField("Name", job.name());
  }
  PrintField("State", StateName(job.state()) + WhyStopping(description), StateColour(job.state()));
  PrintField("Waiting", description.waiting_reason());
  PrintField("Reason", job.reason());
  PrintField("Category", CategoryText(job.outcome()));
  PrintField("Exit code", ExitCodeText(job.outcome()));
  PrintField("Rerun of", job.supersedes());
  PrintField("Rerun as", job.superseded_by());
  if (job.has_array_index()) PrintField("Array index", std::to_string(job.array_index()));
  PrintField("Array item", job.array_item());
  PrintField("Queue", job.queue());
  PrintField("Job set", job.job_set());
  PrintField("Owner", description.owner());
  PrintField("Remote",
             job.remote() + (job.remote_id().empty() ? "" : ", as job " + job.remote_id()));
  const std::string& priority_class = spec.pod_spec().priorityclassname();
  PrintField("Priority",
             fmt::format("{} ({})", job.priority(),
                         priority_class.empty() ? "the default class" : priority_class));
  PrintSpec(spec);
  PrintWorkspace(spec);
  PrintField("Submitted", FormatLocal(job.submitted_us()));
  PrintField("Started", FormatLocal(job.started_us()));
  PrintField("Ended", FormatLocal(job.ended_us()));
  PrintField("Run time", RunTime(job));
  PrintField("CPU time", CpuTime(job.outcome()));
  PrintField("Peak memory", PeakMemory(job.outcome()));
  int number = 0;
  for (const auto& attempt : description.attempts()) PrintAttempt(++number, attempt);
}

StatusOr<int> Describe(Client& client, const DescribeFlags& flags) {
  v1::DescribeJobRequest request;
  request.set_id(Printable(flags.id));
  ASSIGN_OR_RETURN(const auto description,
                   client.Call<v1::JobDescription>("/armadad.v1.Batch/DescribeJob", request));
  api::JobSubmitRequestItem spec;
  RETURN_IF_ERROR(Client::Parse(description.spec(), spec));
  if (flags.output == "text") {
    PrintDescription(description, spec);
    return kSuccess;
  }
  std::vector<std::string> runs;
  runs.reserve(description.attempts_size());
  for (int i = 0; i < description.attempts_size(); ++i) {
    runs.push_back(AttemptJson(i + 1, description.attempts(i)).str());
  }
  PrintLine("{}", JobJson(description.summary())
                      .Text("owner", description.owner())
                      .TextOrNull("waitingReason", description.waiting_reason())
                      .Raw("git", SourceJson(spec))
                      .Raw("runs", "[" + Join(runs, ",") + "]")
                      .Raw("spec", ToJson(spec))
                      .str());
  return kSuccess;
}

}  // namespace

void AddJobCommands(Cli& cli) {
  auto& list = cli.Keep<ListFlags>();
  cli.Verb("get")
      .Sub("jobs", "List jobs, oldest first")
      .Option("--queue", "NAME", list.queue, "Only this queue's")
      .Option("--job-set", "NAME", list.job_set, "Only this job set's")
      .Option("-e,--executor", "NAME", list.executor, "Only those whose last run is there")
      .Option("--node", "NAME", list.node, "Only those whose last run is on this node")
      .Option("--on", "REMOTE", list.on, "Only those forwarded to this remote, or `local` for none")
      .Repeated("--state", "STATE", list.states,
                "Only those in these states, such as queued,running")
      .Flag("--all", list.all, "On a terminal too, show more than the newest 100")
      .Choice("-o,--output", {"table", "json", "id"}, list.output, "What to print")
      .Examples(
          {"armadactl get jobs --job-set nightly", "armadactl get jobs --state failed -o json"})
      .Does(cli.WithClient(List, list));

  auto& describe = cli.Keep<DescribeFlags>();
  cli.Verb("describe")
      .Sub("job", "Show a job in full, and why it waits")
      .Argument("ID", describe.id, "The job")
      .Choice("-o,--output", {"text", "json"}, describe.output, "What to print")
      .Examples({"armadactl describe job ID"})
      .Does(cli.WithClient(Describe, describe));
}

}  // namespace armada
