// armadactl get executors, get nodes

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>

#include "cli/cli.h"
#include "cli/fleet_text.h"
#include "cli/ui/fleet_states.h"
#include "core/base/text.h"

namespace armada {
namespace {

using Words = Command::Words;

struct FleetFlags {
  Words names;
  std::string executor;
  std::string pool;
  Words labels;
  Words states;
  std::string output = "table";
};

Status CheckStates(const Words& states, std::span<const std::string_view> names) {
  const Words known(names.begin(), names.end());
  for (const std::string& state : states) {
    if (std::ranges::count(known, Lower(state)) > 0) continue;
    return InvalidArgument("--state: '{}' is not a state; use one of: {}", Excerpt(state),
                           Join(known, ", "));
  }
  return OkStatus();
}

// Leaves the rows that the flags name, each name being that of one at least.
template <typename Row>
Status Narrow(const FleetFlags& flags, std::string_view noun, std::vector<Row>& rows) {
  for (const std::string& name : flags.names) {
    if (std::ranges::count(rows, name, &Row::name) > 0) continue;
    return NotFound("could not find {0} '{1}'; `armadactl get {0}s` lists them", noun,
                    Excerpt(name));
  }
  std::erase_if(rows, [&](const Row& row) {
    const auto is_its = [&](const std::string& state) { return Lower(state) == StateName(row); };
    return (!flags.names.empty() && std::ranges::count(flags.names, row.name()) == 0) ||
           (!flags.states.empty() && std::ranges::none_of(flags.states, is_its));
  });
  return OkStatus();
}

template <typename Row>
StatusOr<int> Show(const FleetFlags& flags, std::string_view noun, std::vector<Row> rows) {
  RETURN_IF_ERROR(Narrow(flags, noun, rows));
  if (flags.output == "json") {
    JsonArrayPrinter array;
    for (const Row& row : rows) array.Add(ToJsonObject(row));
    array.Close();
  } else if (flags.output == "name") {
    for (const Row& row : rows) PrintLine("{}", Printable(row.name()));
  } else if (!rows.empty()) {
    ToTable(rows, flags.output == "wide").Print();
  } else if (flags.executor.empty() && flags.pool.empty() && flags.labels.empty() &&
             flags.states.empty()) {
    Note(fmt::format("there are no {}s; `armadactl cluster join-command` says how to add some",
                     noun));
  } else {
    Note(fmt::format("no {}s match", noun));
  }
  return kSuccess;
}

StatusOr<int> ListExecutors(Client& client, const FleetFlags& flags) {
  RETURN_IF_ERROR(CheckStates(flags.states, kExecutorStates));
  v1::ListExecutorsRequest request;
  request.set_pool(Printable(flags.pool));
  std::vector<v1::ExecutorSummary> executors;
  RETURN_IF_ERROR(client.Stream<v1::ExecutorPage>(
      "/armadad.v1.Cluster/ListExecutors", request, [&](const v1::ExecutorPage& page) {
        for (const v1::ExecutorSummary& executor : page.executors()) {
          // A stream that is resumed starts over.
          if (executors.empty() || executors.back().name() < executor.name()) {
            executors.push_back(executor);
          }
        }
        return OkStatus();
      }));
  return Show(flags, "executor", std::move(executors));
}

StatusOr<int> ListNodes(Client& client, const FleetFlags& flags) {
  RETURN_IF_ERROR(CheckStates(flags.states, kNodeStates));
  v1::ListNodesRequest request;
  request.set_executor(Printable(flags.executor));
  request.set_pool(Printable(flags.pool));
  for (const std::string& name : flags.names) request.add_names(Printable(name));
  for (const std::string& label : flags.labels) {
    if (label.empty() || label.starts_with('=')) {
      return InvalidArgument("-l: '{}' has no key; write KEY=VALUE or KEY", Excerpt(label));
    }
    request.add_labels(Printable(label));
  }
  std::vector<v1::NodeSummary> nodes;
  RETURN_IF_ERROR(client.Stream<v1::NodePage>(
      "/armadad.v1.Cluster/ListNodes", request, [&](const v1::NodePage& page) {
        for (const v1::NodeSummary& node : page.nodes()) {
          if (nodes.empty() || nodes.back().id() < node.id()) nodes.push_back(node);
        }
        return OkStatus();
      }));
  std::ranges::sort(nodes, {}, [](const v1::NodeSummary& node) {
    return std::tie(node.executor(), node.name());
  });
  return Show(flags, "node", std::move(nodes));
}

}  // namespace

void AddFleetCommands(Cli& cli) {
  auto& flags = cli.Keep<FleetFlags>();
  const Words outputs = {"table", "wide", "json", "name"};
  cli.Verb("get")
      .Sub("executors", "List the machines and clusters that run jobs")
      .Alias("executor")
      .Arguments("NAME", flags.names, "Only these")
      .Option("--pool", "NAME", flags.pool, "Only those with a node in this pool")
      .List("--state", "STATE,...", flags.states, "Some of connected,away,expired,absent")
      .Choice("-o,--output", outputs, flags.output, "What to print")
      .Examples({"armadactl get executors", "armadactl get executors --state away,expired -o name"})
      .Does(cli.WithClient(ListExecutors, flags));
  cli.Verb("get")
      .Sub("nodes", "List nodes, with their load and why any is given no work")
      .Alias("node")
      .Arguments("NAME", flags.names, "Only these")
      .Option("-e,--executor", "NAME", flags.executor, "Only this executor's")
      .Option("--pool", "NAME", flags.pool, "Only those in this pool")
      .List("-l,--selector", "KEY=VALUE,...", flags.labels, "Only those with all these labels")
      .List("--state", "STATE,...", flags.states,
            "Some of ready,set-aside,cordoned,away,expired,removed")
      .Choice("-o,--output", outputs, flags.output, "What to print; wide adds labels and taints")
      .Examples({"armadactl get nodes --pool gpu", "armadactl get nodes -l zone=east -o json"})
      .Does(cli.WithClient(ListNodes, flags));
}

}  // namespace armada
