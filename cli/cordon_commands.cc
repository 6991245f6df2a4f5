// armadactl cordon and uncordon queues, executor and node, and delete executor. The lines are
// Armada's; its armadactl has no command for a node.

#include <functional>

#include "cli/cli.h"
#include "cli/queue_selection.h"
#include "cli/ui/terminal.h"
#include "core/api/proto/armada/binoculars.pb.h"
#include "core/api/proto/armada/executor.pb.h"
#include "core/api/proto/armadad/fleet.pb.h"
#include "core/api/proto/armadad/nodes.pb.h"
#include "core/base/text.h"

namespace armada {
namespace {

struct CordonFlags {
  std::string name;
  std::string reason;
  Command::Words reason_arguments;  // Armada's way to give an executor's reason.
  std::string executor;
  QueueSelection selection;
  bool dry_run = false;
};

Status SendCordon(Client& client, const std::string& path, const Client::Proto& request) {
  return client.Call<google::protobuf::Empty>(path, request).status();
}

void PrintHeading(bool cordon, std::string_view things, bool dry_run = false) {
  PrintLine("{} the following {}:{}", cordon ? "Cordoning" : "Uncordoning", things,
            dry_run ? " (DRY RUN)" : "");
}

void PrintDone(bool cordon, const std::string& name) {
  PrintLine("{} {}", Printable(name), cordon ? "cordoned" : "uncordoned");
}

StatusOr<int> SetQueues(bool cordon, Client& client, const CordonFlags& flags) {
  ASSIGN_OR_RETURN(const Command::Words names, ChooseQueues(client, flags.selection));
  PrintHeading(cordon, "queues", flags.dry_run);
  for (const std::string& name : names) {
    if (flags.dry_run) {
      PrintLine("{}", Printable(name));
      continue;
    }
    api::QueueCordonRequest request;  // The request to uncordon has the same form.
    request.set_name(name);
    RETURN_IF_ERROR(SendCordon(
        client, cordon ? "/api.QueueService/CordonQueue" : "/api.QueueService/UncordonQueue",
        request));
    PrintDone(cordon, name);
  }
  return kSuccess;
}

// An executor may be cordoned before it joins, so a mistyped name is no error. False too if the
// server does not say, as Armada's own does not.
bool IsAbsent(Client& client, const std::string& name) {
  namespace v1 = ::armadad::v1;
  bool absent = false;
  const Status listed = client.Stream<v1::ExecutorPage>(
      "/armadad.v1.Cluster/ListExecutors", v1::ListExecutorsRequest(),
      [&](const v1::ExecutorPage& page) {
        for (const v1::ExecutorSummary& executor : page.executors()) {
          if (executor.name() == name) absent = executor.state() == v1::ExecutorSummary::ABSENT;
        }
        return OkStatus();
      });
  return listed.ok() && absent;
}

StatusOr<std::string> ExecutorReason(const CordonFlags& flags) {
  const Command::Words& words = flags.reason_arguments;
  if (words.size() > 1) {
    return InvalidArgument("unexpected argument '{}'; put the whole REASON in quotes",
                           Excerpt(words[1]));
  }
  if (!words.empty() && !flags.reason.empty()) {
    return InvalidArgument("give the reason as the last argument or with --reason, not both");
  }
  const std::string& reason = words.empty() ? flags.reason : words.front();
  if (reason.empty()) return InvalidArgument("give a REASON after the name, or with --reason");
  return reason;
}

StatusOr<int> SetExecutor(bool cordon, Client& client, const CordonFlags& flags) {
  api::ExecutorSettingsUpsertRequest request;
  request.set_name(Printable(flags.name));
  request.set_cordoned(cordon);
  if (cordon) {
    ASSIGN_OR_RETURN(const std::string reason, ExecutorReason(flags));
    request.set_cordonreason(Printable(reason));
  }
  RETURN_IF_ERROR(SendCordon(client, "/api.Executor/UpsertExecutorSettings", request));
  PrintHeading(cordon, "executors");
  PrintDone(cordon, flags.name);
  if (cordon && IsAbsent(client, request.name())) {
    Warn(
        fmt::format("no executor '{}' has joined, so nothing is held until one does; `armadactl "
                    "get executors` lists them",
                    Excerpt(request.name())));
  }
  return kSuccess;
}

template <typename Request>
Status SendForNode(Client& client, const std::string& path, const std::string& node) {
  Request request;
  request.set_node_name(Printable(node));
  Status status = SendCordon(client, path, request);
  if (!absl::IsUnimplemented(status) || client.target().local()) return status;
  return FailedPrecondition(
      "the server at {} does not cordon or uncordon nodes; use kubectl on the node's cluster",
      client.target().url);
}

// Armada's own call will do where there is nothing but a name to send.
Status SendNodeCordon(bool cordon, Client& client, const CordonFlags& flags) {
  if (flags.executor.empty() && flags.reason.empty()) {
    return cordon ? SendForNode<binoculars::CordonRequest>(client, "/binoculars.Binoculars/Cordon",
                                                           flags.name)
                  : SendForNode<::armadad::v1::UncordonRequest>(
                        client, "/armadad.v1.Nodes/Uncordon", flags.name);
  }
  ::armadad::v1::CordonNodeRequest request;
  request.set_node_name(Printable(flags.name));
  request.set_executor(Printable(flags.executor));
  request.set_cordoned(cordon);
  request.set_reason(Printable(flags.reason));
  return SendCordon(client, "/armadad.v1.Cluster/CordonNode", request);
}

StatusOr<int> SetNode(bool cordon, Client& client, const CordonFlags& flags) {
  RETURN_IF_ERROR(SendNodeCordon(cordon, client, flags));
  PrintHeading(cordon, "nodes");
  PrintDone(cordon, flags.name);
  return kSuccess;
}

StatusOr<int> DeleteExecutor(Client& client, const CordonFlags& flags) {
  api::ExecutorDeleteRequest request;
  request.set_name(Printable(flags.name));
  RETURN_IF_ERROR(SendCordon(client, "/api.Executor/DeleteExecutor", request));
  PrintLine("Deleted executor {} (or it did not exist)", request.name());
  return kSuccess;
}

}  // namespace

void AddCordonCommands(Cli& cli) {
  auto& flags = cli.Keep<CordonFlags>();
  for (const bool cordon : {true, false}) {
    const std::string name = cordon ? "cordon" : "uncordon";
    Command& verb = cli.Verb(name);
    Command& queues = verb.Sub(
        "queues", cordon ? "Accept the queues' jobs but start none" : "Lift queues' cordons");
    flags.selection.AddTo(queues.Alias("queue"), "--match-labels")
        .Flag("--dry-run", flags.dry_run, "Show the queues, and change nothing")
        .Examples({fmt::format("armadactl {} queue nightly", name),
                   fmt::format("armadactl {} queues -l tier=production --inverse", name)})
        .Does(cli.WithClient(std::bind_front(SetQueues, cordon), flags));

    Command& executor = verb.Sub("executor", cordon ? "Start no more jobs on an executor"
                                                    : "Lift an executor's cordon")
                            .Argument("NAME", flags.name, "The executor")
                            .Examples({cordon ? "armadactl cordon executor local 'kernel upgrade'"
                                              : "armadactl uncordon executor local"})
                            .Does(cli.WithClient(std::bind_front(SetExecutor, cordon), flags));
    if (cordon) {
      executor.Arguments("REASON", flags.reason_arguments, "Why, as one argument")
          .Option("--reason", "TEXT", flags.reason, "Why, in place of the argument");
    }

    Command& node =
        verb.Sub("node", cordon ? "Start no more jobs on a node"
                                : "Lift a node's cordon, or give one that is set aside work again")
            .Argument("NAME", flags.name, "The node")
            .Option("-e,--executor", "NAME", flags.executor, "Its executor, if several have one")
            .Examples({fmt::format("armadactl {} node worker-3", name)})
            .Does(cli.WithClient(std::bind_front(SetNode, cordon), flags));
    if (cordon) node.Option("--reason", "TEXT", flags.reason, "Why, for those whose jobs wait");
  }
  cli.Verb("delete")
      .Sub("executor", "Forget an executor that is gone; any jobs that it had are lost")
      .Argument("NAME", flags.name, "The executor")
      .Examples({"armadactl delete executor old-cluster"})
      .Does(cli.WithClient(DeleteExecutor, flags));
}

}  // namespace armada
