// armadactl cancel and preempt executor, node and queues, with Armada's calls and lines.

#include <algorithm>
#include <array>
#include <chrono>

#include "cli/cli.h"
#include "cli/queue_selection.h"
#include "cli/ui/job_text.h"
#include "core/api/proto/armada/executor.pb.h"
#include "core/api/proto/armada/node.pb.h"
#include "core/base/text.h"

namespace armada {
namespace {

using Words = Command::Words;

struct BulkFlags {
  std::string name;  // Of the executor or the node.
  std::string executor;
  Words classes;
  bool all_classes = false;
  Words queues;
  Words pools;
  Words states;
  QueueSelection selection;
  bool dry_run = false;
};

std::string ListOrAll(const Words& items) {
  return items.empty() ? "all" : Printable(Join(items, ","));
}

// None stands for all.
StatusOr<Words> Classes(const BulkFlags& flags) {
  if (flags.all_classes) return Words();
  if (!flags.classes.empty()) return flags.classes;
  return InvalidArgument("give --priority-classes CLASS,... or --all-priority-classes");
}

// Armada's server takes no queues to mean none, so all of them are named.
StatusOr<Words> Queues(Client& client, const BulkFlags& flags) {
  if (!flags.queues.empty()) return flags.queues;
  ASSIGN_OR_RETURN(const std::vector<api::Queue> queues, FindQueues(client, {}));
  Words names;
  names.reserve(queues.size());
  for (const api::Queue& queue : queues) names.push_back(queue.name());
  return names;
}

StatusOr<std::vector<api::JobState>> States(const BulkFlags& flags) {
  constexpr std::array kLive = {api::QUEUED, api::LEASED, api::PENDING, api::RUNNING};
  constexpr std::string_view kFix = "give some of queued,leased,pending,running";
  if (flags.states.empty()) return InvalidArgument("--job-states is required; {}", kFix);
  std::vector<api::JobState> states;
  states.reserve(flags.states.size());
  for (const std::string& name : flags.states) {
    const auto* state = std::ranges::find_if(
        kLive, [&](api::JobState live) { return EqualsIgnoringCase(name, StateName(live)); });
    if (state == kLive.end()) {
      return InvalidArgument("--job-states: '{}' is not the state of a live job; {}", Excerpt(name),
                             kFix);
    }
    states.push_back(*state);
  }
  return states;
}

// A repeat of one of these calls selects its jobs anew, which the user should know of.
Status Send(Client& client, const std::string& path, const Client::Proto& request) {
  constexpr std::chrono::minutes kTimeout(2);
  int tries = 0;
  Status status = client.Exchange(
      path, {request.SerializeAsString()}, [&] { ++tries; },
      [](std::string_view) { return OkStatus(); }, std::chrono::steady_clock::now() + kTimeout);
  if (tries > 1 && status.ok()) {
    Warn("the request had to be sent again, so it also applies to jobs that came in between");
  }
  if (!absl::IsDeadlineExceeded(status)) return status;
  return Unavailable("the server did not answer in time: {}", Message(status));
}

template <typename Request>
StatusOr<int> OnExecutor(std::string_view act, const std::string& path, Client& client,
                         const BulkFlags& flags) {
  ASSIGN_OR_RETURN(const Words classes, Classes(flags));
  ASSIGN_OR_RETURN(const Words queues, Queues(client, flags));
  Request request;
  request.set_name(Printable(flags.name));
  request.mutable_queues()->Add(queues.begin(), queues.end());
  request.mutable_priorityclasses()->Add(classes.begin(), classes.end());
  request.mutable_pools()->Add(flags.pools.begin(), flags.pools.end());
  PrintLine(
      "Requesting {} of jobs matching executor: {}, queues: {}, priority-classes: {}, pools: {}",
      act, request.name(), ListOrAll(flags.queues), ListOrAll(classes), ListOrAll(flags.pools));
  RETURN_IF_ERROR(Send(client, path, request));
  return kSuccess;
}

template <typename Request>
StatusOr<Request> NodeRequest(Client& client, const BulkFlags& flags) {
  if (flags.executor.empty()) return InvalidArgument("name the node's executor with --executor");
  ASSIGN_OR_RETURN(const Words classes, Classes(flags));
  ASSIGN_OR_RETURN(const Words queues, Queues(client, flags));
  Request request;
  request.set_name(Printable(flags.name));
  request.set_executor(Printable(flags.executor));
  request.mutable_queues()->Add(queues.begin(), queues.end());
  request.mutable_priorityclasses()->Add(classes.begin(), classes.end());
  return request;
}

// Scripts know these lines as Armada prints them: with two spaces in one, and with nothing in place
// of "all" classes in two others.
std::string ClassesOrNothing(const BulkFlags& flags) {
  return flags.all_classes ? "" : ListOrAll(flags.classes);
}

StatusOr<int> CancelOnNode(Client& client, const BulkFlags& flags) {
  ASSIGN_OR_RETURN(const auto request, NodeRequest<api::NodeCancelRequest>(client, flags));
  PrintLine(
      "Requesting cancellation of jobs matching node: {},  executor: {}, queues: {}, "
      "priority-classes: {}",
      request.name(), request.executor(), ListOrAll(flags.queues),
      flags.all_classes ? "all" : ListOrAll(flags.classes));
  RETURN_IF_ERROR(Send(client, "/api.Node/CancelOnNode", request));
  return kSuccess;
}

StatusOr<int> PreemptOnNode(Client& client, const BulkFlags& flags) {
  ASSIGN_OR_RETURN(const auto request, NodeRequest<api::NodePreemptRequest>(client, flags));
  PrintLine(
      "Requesting preemption of jobs matching node: {}, executor: {}, queues: {}, "
      "priority-classes: {}",
      request.name(), request.executor(), ListOrAll(flags.queues), ClassesOrNothing(flags));
  RETURN_IF_ERROR(Send(client, "/api.Node/PreemptOnNode", request));
  return kSuccess;
}

// Sends `request` for each queue, after the line that `announce` prints for it.
template <typename Request>
StatusOr<int> OnQueues(Client& client, const BulkFlags& flags, const std::string& path,
                       Request& request, absl::FunctionRef<void(const std::string&)> announce) {
  ASSIGN_OR_RETURN(const Words queues, ChooseQueues(client, flags.selection));
  request.mutable_pools()->Add(flags.pools.begin(), flags.pools.end());
  for (const std::string& queue : queues) {
    announce(Printable(queue));
    request.set_name(queue);
    if (!flags.dry_run) RETURN_IF_ERROR(Send(client, path, request));
  }
  if (flags.dry_run) Note("dry run: nothing was requested");
  return kSuccess;
}

StatusOr<int> CancelOnQueues(Client& client, const BulkFlags& flags) {
  ASSIGN_OR_RETURN(const Words classes, Classes(flags));
  ASSIGN_OR_RETURN(const std::vector<api::JobState> states, States(flags));
  api::QueueCancelRequest request;
  request.mutable_priorityclasses()->Add(classes.begin(), classes.end());
  request.mutable_jobstates()->Add(states.begin(), states.end());
  const std::string rest =
      fmt::format("priorityClasses: {}, jobStates: {}, pools: {}", ListOrAll(classes),
                  Lower(ListOrAll(flags.states)), ListOrAll(flags.pools));
  return OnQueues(
      client, flags, "/api.QueueService/CancelOnQueue", request, [&](const std::string& queue) {
        PrintLine("Requesting cancellation of jobs matching queue: {}, {}", queue, rest);
      });
}

StatusOr<int> PreemptOnQueues(Client& client, const BulkFlags& flags) {
  ASSIGN_OR_RETURN(const Words classes, Classes(flags));
  api::QueuePreemptRequest request;
  request.mutable_priorityclasses()->Add(classes.begin(), classes.end());
  return OnQueues(
      client, flags, "/api.QueueService/PreemptOnQueue", request, [&](const std::string& queue) {
        PrintLine(
            "Requesting preemption of jobs matching queue: {}, priorityClasses: {}, pools: {}",
            queue, ClassesOrNothing(flags), ListOrAll(flags.pools));
      });
}

StatusOr<int> CancelOnExecutor(Client& client, const BulkFlags& flags) {
  return OnExecutor<api::ExecutorCancelRequest>("cancellation", "/api.Executor/CancelOnExecutor",
                                                client, flags);
}

StatusOr<int> PreemptOnExecutor(Client& client, const BulkFlags& flags) {
  return OnExecutor<api::ExecutorPreemptRequest>("preemption", "/api.Executor/PreemptOnExecutor",
                                                 client, flags);
}

Command& AddNoun(Command& verb, const std::string& noun, const std::string& summary,
                 BulkFlags& flags) {
  Command& command =
      verb.Sub(noun, summary)
          .List("-p,--priority-classes", "CLASS,...", flags.classes, "Jobs of these classes")
          .Flag("-a,--all-priority-classes", flags.all_classes,
                "Jobs of any class, in place of -p");
  if (noun != "queues") command.List("-q,--queues", "NAME,...", flags.queues, "Only these queues'");
  if (noun != "node") command.List("--pools", "NAME,...", flags.pools, "Only those in these pools");
  return command;
}

}  // namespace

void AddBulkCommands(Cli& cli) {
  auto& flags = cli.Keep<BulkFlags>();
  for (const bool cancel : {true, false}) {
    const std::string name = cancel ? "cancel" : "preempt";
    const std::string jobs = cancel ? "Cancel the jobs" : "Preempt the jobs";
    Command& verb = cli.Verb(name);
    AddNoun(verb, "executor", jobs + " that an executor holds", flags)
        .Argument("NAME", flags.name, "The executor")
        .Examples({fmt::format("armadactl {} executor local -a -q nightly", name)})
        .Does(cli.WithClient(cancel ? CancelOnExecutor : PreemptOnExecutor, flags));
    AddNoun(verb, "node", jobs + " that a node holds", flags)
        .Argument("NAME", flags.name, "The node")
        .Option("-e,--executor", "NAME", flags.executor, "The node's executor; required")
        .Examples({fmt::format("armadactl {} node worker-3 -e local -p armada-preemptible", name)})
        .Does(cli.WithClient(cancel ? CancelOnNode : PreemptOnNode, flags));

    Command& queues = AddNoun(verb, "queues", jobs + " of queues", flags).Alias("queue");
    if (cancel) {
      queues.List("-s,--job-states", "STATE,...", flags.states,
                  "Some of queued,leased,pending,running; required");
    }
    flags.selection.AddTo(queues, "--selector")
        .Flag("--only-cordoned", flags.selection.only_cordoned, "Only those that are cordoned")
        .Flag("--dry-run", flags.dry_run, "Show the queues, and request nothing")
        .Examples({cancel ? "armadactl cancel queue nightly -a -s queued"
                          : "armadactl preempt queue nightly -a",
                   fmt::format("armadactl {} queues -l team=ml -a{} --dry-run", name,
                               cancel ? " -s queued,running" : "")})
        .Does(cli.WithClient(cancel ? CancelOnQueues : PreemptOnQueues, flags));
  }
}

}  // namespace armada
