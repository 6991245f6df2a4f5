// armadactl create, update, delete and get queue, with Armada's calls and lines.

#include <cmath>
#include <functional>
#include <map>

#include "cli/cli.h"
#include "cli/priority.h"
#include "cli/queue_selection.h"
#include "cli/resource_file.h"
#include "cli/ui/job_text.h"
#include "cli/ui/terminal.h"
#include "core/api/codec/emit.h"
#include "core/api/codec/encode.h"
#include "core/base/text.h"

namespace armada {
namespace {

using google::protobuf::Empty;

struct QueueFlags {
  std::string name;
  QueueSelection selection;
  std::string priority_factor = "1";
  Command::Words owners;
  Command::Words group_owners;
  Command::Words labels;
  Command::Words limits;
  Command::Words retry_policies;
  bool cordon = false;
  std::string output = "text";
};

Status AddLimit(const std::string& text, api::Queue& queue) {
  const std::size_t colon = text.find(':');
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos || colon == 0 || colon >= equals || colon + 1 == equals) {
    return InvalidArgument(
        "--limit: '{}' is not of the form CLASS:RESOURCE=FRACTION, as in armada-default:cpu=0.5",
        Excerpt(text));
  }
  const double fraction = ParsePriority(text.substr(equals + 1)).value_or(-1);
  if (fraction < 0 || fraction > 1) {
    return InvalidArgument(
        "--limit: '{}' is not a fraction of the pool; write a number from 0 to 1",
        Excerpt(text.substr(equals + 1)));
  }
  auto& limits = (*queue.mutable_resource_limits_by_priority_class_name())[text.substr(0, colon)];
  (*limits.mutable_maximum_resource_fraction())[text.substr(colon + 1, equals - colon - 1)] =
      fraction;
  return OkStatus();
}

StatusOr<int> Upsert(bool create, Client& client, const QueueFlags& flags) {
  api::Queue queue;
  queue.set_name(flags.name);
  const StatusOr<double> factor = ParsePriority(flags.priority_factor);
  RETURN_IF_ERROR(WithContext(factor.status(), "--priority-factor"));
  queue.set_priority_factor(*factor);
  queue.set_cordoned(flags.cordon);
  for (const std::string& owner : flags.owners) queue.add_user_owners(owner);
  for (const std::string& owner : flags.group_owners) queue.add_group_owners(owner);
  for (const std::string& name : flags.retry_policies) queue.add_retry_policies(name);
  for (const std::string& limit : flags.limits) RETURN_IF_ERROR(AddLimit(limit, queue));
  for (const std::string& label : flags.labels) {
    const std::size_t equals = label.find('=');
    if (equals == std::string::npos) {
      return InvalidArgument("--labels: '{}' is not of the form KEY=VALUE", Excerpt(label));
    }
    (*queue.mutable_labels())[label.substr(0, equals)] = label.substr(equals + 1);
  }
  GrantOwners(queue);
  RETURN_IF_ERROR(
      client.Call<Empty>(create ? "/api.Submit/CreateQueue" : "/api.Submit/UpdateQueue", queue)
          .status());
  PrintLine("{} queue {}", create ? "Created" : "Updated", flags.name);
  return kSuccess;
}

StatusOr<int> Delete(Client& client, const QueueFlags& flags) {
  api::QueueDeleteRequest request;
  request.set_name(flags.name);
  RETURN_IF_ERROR(client.Call<Empty>("/api.Submit/DeleteQueue", request).status());
  PrintLine("Deleted queue {} (or it did not exist)", Printable(flags.name));
  return kSuccess;
}

// A protobuf map's own order differs from run to run.
template <typename Value>
std::map<std::string, Value> Sorted(const google::protobuf::Map<std::string, Value>& map) {
  return {map.begin(), map.end()};
}

// The keys of a queue file. As in the other listings, each is there even if it is empty.
JsonObject QueueJson(const api::Queue& queue) {
  JsonObject labels;
  for (const auto& [key, value] : Sorted(queue.labels())) labels.Text(key, value);
  Command::Words permissions;
  for (const api::Queue::Permissions& permission : queue.permissions()) {
    permissions.push_back(ToJson(permission));
  }
  JsonObject limits;
  for (const auto& [name, limit] : Sorted(queue.resource_limits_by_priority_class_name())) {
    limits.Raw(name, ToJson(limit));
  }
  JsonObject json;
  json.Text("name", queue.name())
      .Value("priorityFactor", queue.priority_factor(), std::isfinite(queue.priority_factor()))
      .Value("cordoned", queue.cordoned())
      .Raw("labels", labels.str())
      .Raw("retryPolicies", JsonTexts(queue.retry_policies()))
      .Raw("permissions", "[" + Join(permissions, ",") + "]")
      .Raw("resourceLimitsByPriorityClassName", limits.str());
  return json;
}

StatusOr<int> Get(Client& client, const QueueFlags& flags) {
  api::QueueGetRequest request;
  request.set_name(flags.name);
  ASSIGN_OR_RETURN(const auto queue, client.Call<api::Queue>("/api.Submit/GetQueue", request));
  Print(flags.output == "json" ? QueueJson(queue).str() + "\n" : QueueText(queue));
  return kSuccess;
}

StatusOr<int> GetAll(Client& client, const QueueFlags& flags) {
  ASSIGN_OR_RETURN(const std::vector<api::Queue> queues, FindQueues(client, flags.selection));
  if (flags.output == "json") {
    JsonArrayPrinter array;
    for (const api::Queue& queue : queues) array.Add(QueueJson(queue));
    array.Close();
  } else {
    Print(QueuesText(queues));
  }
  return kSuccess;
}

}  // namespace

void AddQueueCommands(Cli& cli) {
  auto& flags = cli.Keep<QueueFlags>();
  for (const bool create : {true, false}) {
    const std::string verb = create ? "create" : "update";
    cli.Verb(verb)
        .Sub("queue", create ? "Create a queue, or replace its settings"
                             : "Replace all of a queue's settings")
        .Argument("NAME", flags.name, "The queue")
        .Option("--priority-factor", "N", flags.priority_factor,
                "Its share is in proportion to 1/N (default: 1)")
        .List("--owners", "USERS", flags.owners, "Users who own it, between commas")
        .List("--group-owners", "GROUPS", flags.group_owners, "Groups that own it")
        .List("-l,--labels", "KEY=VALUE", flags.labels, "Its labels")
        .List("--limit", "CLASS:RESOURCE=FRACTION", flags.limits,
              "The most of a pool that its jobs of a class may hold; may be repeated")
        .List("--retry-policies", "NAMES", flags.retry_policies,
              "Retry policies of the server's, between commas; the first one counts")
        .Flag("--cordon", flags.cordon, "Accept its jobs but start none")
        .Examples({fmt::format("armadactl {} queue nightly --priority-factor 2", verb)})
        .Does(cli.WithClient(std::bind_front(Upsert, create), flags));
  }
  cli.Verb("delete")
      .Sub("queue", "Delete a queue; its jobs still run")
      .Argument("NAME", flags.name, "The queue")
      .Examples({"armadactl delete queue nightly"})
      .Does(cli.WithClient(Delete, flags));
  cli.Verb("get")
      .Sub("queue", "Show a queue's settings")
      .Argument("NAME", flags.name, "The queue")
      .Choice("-o,--output", {"text", "json"}, flags.output, "What to print")
      .Examples({"armadactl get queue nightly"})
      .Does(cli.WithClient(Get, flags));
  flags.selection.AddTo(cli.Verb("get").Sub("queues", "List queues"), "--match-labels")
      .Flag("--only-cordoned", flags.selection.only_cordoned, "Only those that are cordoned")
      .Choice("-o,--output", {"text", "json"}, flags.output, "What to print")
      .Examples({"armadactl get queues", "armadactl get queues -l team=ml --only-cordoned -o json"})
      .Does(cli.WithClient(GetAll, flags));
}

}  // namespace armada
