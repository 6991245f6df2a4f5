// armadactl create -f, and create, update, delete and get retry-policy, with Armada's calls and
// lines.

#include <functional>

#include "cli/cli.h"
#include "cli/resource_file.h"
#include "cli/ui/terminal.h"
#include "core/base/text.h"

namespace armada {
namespace {

using google::protobuf::Empty;

struct ResourceFlags {
  std::string file;
  std::string name;
  bool dry_run = false;
};

std::string PolicyMethod(std::string_view name) {
  return fmt::format("/api.RetryPolicyService/{}", name);
}

// Policies go first, since a queue may name one. Creating replaces, so a file can be given again.
StatusOr<int> Store(bool create, Client& client, const Definitions& resources, bool dry_run) {
  for (const std::string& warning : resources.warnings) Warn(warning);
  for (const api::RetryPolicy& policy : resources.policies) {
    const std::string what = "retry policy " + Printable(policy.name());
    if (dry_run) {
      Note(fmt::format("dry run: would {} {}", create ? "create" : "update", what));
      continue;
    }
    const std::string method = PolicyMethod(create ? "CreateRetryPolicy" : "UpdateRetryPolicy");
    RETURN_IF_ERROR(WithContext(client.Call<Empty>(method, policy).status(), what));
    PrintLine("{} {}", create ? "Created" : "Updated", what);
  }
  for (const api::Queue& queue : resources.queues) {
    const std::string what = "queue " + Printable(queue.name());
    if (!dry_run) {
      RETURN_IF_ERROR(
          WithContext(client.Call<Empty>("/api.Submit/CreateQueue", queue).status(), what));
    }
    // Armada's standard output has no line for this.
    Note((dry_run ? "dry run: would create " : "created ") + what);
  }
  return kSuccess;
}

StatusOr<int> CreateFromFile(Client& client, const ResourceFlags& flags) {
  if (flags.file.empty()) {
    return InvalidArgument(
        "say what to create: `create queue NAME`, or `create -f FILE` for queues and retry "
        "policies");
  }
  ASSIGN_OR_RETURN(const Definitions resources, ReadResources(flags.file));
  return Store(/*create=*/true, client, resources, flags.dry_run);
}

StatusOr<int> StorePolicies(bool create, Client& client, const ResourceFlags& flags) {
  if (flags.file.empty()) return InvalidArgument("give the policy's file with --file");
  ASSIGN_OR_RETURN(const Definitions resources, ReadResources(flags.file));
  if (!resources.queues.empty()) {
    return InvalidArgument("'{}' is a queue, not a retry policy; use `armadactl create -f`",
                           Excerpt(resources.queues.front().name()));
  }
  return Store(create, client, resources, flags.dry_run);
}

StatusOr<int> DeletePolicy(Client& client, const ResourceFlags& flags) {
  api::RetryPolicyDeleteRequest request;
  request.set_name(Printable(flags.name));
  RETURN_IF_ERROR(client.Call<Empty>(PolicyMethod("DeleteRetryPolicy"), request).status());
  PrintLine("Deleted retry policy {} (or it did not exist)", request.name());
  return kSuccess;
}

StatusOr<int> GetPolicy(Client& client, const ResourceFlags& flags) {
  api::RetryPolicyGetRequest request;
  request.set_name(Printable(flags.name));
  ASSIGN_OR_RETURN(const auto policy,
                   client.Call<api::RetryPolicy>(PolicyMethod("GetRetryPolicy"), request));
  Print(PolicyText(policy));
  return kSuccess;
}

StatusOr<int> GetPolicies(Client& client, const ResourceFlags&) {
  ASSIGN_OR_RETURN(const auto policies,
                   client.Call<api::RetryPolicyList>(PolicyMethod("GetRetryPolicies"),
                                                     api::RetryPolicyListRequest()));
  Print(PoliciesText(policies));
  return kSuccess;
}

Command& AddFileOptions(Command& command, ResourceFlags& flags) {
  return command.Option("-f,--file", "FILE", flags.file, "YAML or JSON; - is standard input")
      .Flag("--dry-run", flags.dry_run, "Check the file, and change nothing");
}

}  // namespace

void AddResourceCommands(Cli& cli) {
  auto& flags = cli.Keep<ResourceFlags>();
  AddFileOptions(cli.Verb("create"), flags).Does(cli.WithClient(CreateFromFile, flags));
  for (const bool create : {true, false}) {
    const std::string verb = create ? "create" : "update";
    AddFileOptions(
        cli.Verb(verb).Sub("retry-policy", create ? "Create a retry policy, or replace it"
                                                  : "Replace a retry policy"),
        flags)
        .Examples({fmt::format("armadactl {} retry-policy -f policy.yaml", verb)})
        .Does(cli.WithClient(std::bind_front(StorePolicies, create), flags));
  }
  cli.Verb("delete")
      .Sub("retry-policy", "Delete a retry policy, and take it off its queues")
      .Argument("NAME", flags.name, "The policy")
      .Examples({"armadactl delete retry-policy flaky"})
      .Does(cli.WithClient(DeletePolicy, flags));
  cli.Verb("get")
      .Sub("retry-policy", "Show a retry policy")
      .Argument("NAME", flags.name, "The policy")
      .Examples({"armadactl get retry-policy flaky"})
      .Does(cli.WithClient(GetPolicy, flags));
  cli.Verb("get")
      .Sub("retry-policies", "List retry policies")
      .Examples({"armadactl get retry-policies"})
      .Does(cli.WithClient(GetPolicies, flags));
}

}  // namespace armada
