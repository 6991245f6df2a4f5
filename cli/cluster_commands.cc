#include "cli/cluster_commands.h"

#include "cli/cluster_init.h"
#include "cli/ui/job_text.h"
#include "cli/ui/table.h"
#include "core/api/codec/emit.h"
#include "core/api/proto/armadad/join.pb.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

struct TokenFlags {
  Command::Words names;
  std::string pool;
  std::string expires_in;
  std::string id;
  std::string output;
};

template <typename Reply>
StatusOr<Reply> Ask(Client& client, std::string_view method, const Client::Proto& request) {
  if (!client.target().local()) {
    return InvalidArgument(
        "join tokens are managed on the control plane's own machine, not through {}; run this "
        "there, with --context local",
        client.target().url);
  }
  return client.Call<Reply>(fmt::format("/armadad.v1.Joining/{}", method), request);
}

Command::Words ConnectedWith(const v1::JoinToken& token) {
  return {token.connected().begin(), token.connected().end()};
}

JsonObject TokenJson(const v1::JoinToken& token) {
  return JsonObject()
      .Text("id", token.id())
      .TextOrNull("name", token.executor())
      .TextOrNull("pool", token.pool())
      .Text("createdBy", token.requestor())
      .Timestamp("created", token.issued_us())
      .Timestamp("expires", token.expires_us());
}

std::string JoinCommand(const v1::Invitation& invitation) {
  std::string command = fmt::format("armadad join {} --token {}", ShellQuote(invitation.address()),
                                    invitation.secret());
  if (!invitation.ca_sha256().empty()) command += " --ca-sha256 " + invitation.ca_sha256();
  if (invitation.no_tls()) command += " --no-tls";
  const std::string& name = invitation.token().executor();
  if (!name.empty())
    command += (name.starts_with('-') ? " --name=" : " --name ") + ShellQuote(name);
  return command;
}

StatusOr<int> PrintJoinCommand(Client& client, const TokenFlags& flags) {
  if (flags.names.size() > 1 || (flags.names.size() == 1 && flags.names[0].empty())) {
    return InvalidArgument("give the name of one executor, or none for a token that any may use");
  }
  v1::IssueTokenRequest request;
  if (!flags.names.empty()) request.set_executor(flags.names[0]);
  request.set_pool(flags.pool);
  if (!IsUtf8(request.executor()) || !IsUtf8(request.pool())) {
    return InvalidArgument("a name is not UTF-8; write one that is");
  }
  if (!flags.expires_in.empty()) {
    const StatusOr<Duration> lifetime = ParseDuration(flags.expires_in);
    RETURN_IF_ERROR(WithContext(lifetime.status(), "--expires-in"));
    if (*lifetime <= Duration::zero()) {
      return InvalidArgument("--expires-in: give more than 0, or leave it out for no end");
    }
    request.set_lifetime_us(lifetime->count());
  }
  ASSIGN_OR_RETURN(const auto invitation, Ask<v1::Invitation>(client, "IssueToken", request));

  if (flags.output == "json") {
    PrintLine("{}", TokenJson(invitation.token())
                        .Text("token", invitation.secret())
                        .Text("address", invitation.address())
                        .TextOrNull("caSha256", invitation.ca_sha256())
                        .Text("command", JoinCommand(invitation))
                        .str());
    return kSuccess;
  }
  PrintLine("{}", JoinCommand(invitation));
  if (invitation.no_tls()) Warn("the port has no TLS; if a proxy adds it, leave out --no-tls");
  Note("run that on a machine to add it; for a Kubernetes cluster, add --kubeconfig FILE");
  Note(fmt::format("the token is a secret, and `armadactl delete join-token {}` withdraws it",
                   invitation.token().id()));
  return kSuccess;
}

std::string Expiry(const v1::JoinToken& token) {
  if (token.expires_us() == 0) return "never";
  const Duration left = FromMicros(token.expires_us()) - Now();
  return left > Duration::zero() ? "in " + HumanDuration(left) : "expired";
}

StatusOr<int> ListTokens(Client& client, const TokenFlags& flags) {
  ASSIGN_OR_RETURN(const auto list,
                   Ask<v1::JoinTokens>(client, "ListTokens", v1::ListTokensRequest()));
  if (flags.output == "json") {
    JsonArrayPrinter array;
    for (const v1::JoinToken& token : list.tokens()) {
      Command::Words names = ConnectedWith(token);
      for (std::string& name : names) name = JsonString(name);
      array.Add(TokenJson(token).Raw("connected", "[" + Join(names, ",") + "]"));
    }
    array.Close();
    return kSuccess;
  }
  if (list.tokens().empty()) {
    Note("there are no join tokens; `armadactl cluster join-command` makes one");
    return kSuccess;
  }
  Table table({{"ID"}, {"NAME"}, {"POOL"}, {"CREATED", 1}, {"EXPIRES"}, {"CONNECTED"}});
  const auto or_any = [](const std::string& name) { return name.empty() ? "(any)" : name; };
  for (const v1::JoinToken& token : list.tokens()) {
    table.AddRow({{token.id()},
                  {or_any(token.executor())},
                  {or_any(token.pool())},
                  {FormatLocal(token.issued_us())},
                  {Expiry(token)},
                  {Join(ConnectedWith(token), ", ")}});
  }
  table.Print();
  return kSuccess;
}

StatusOr<int> DeleteToken(Client& client, const TokenFlags& flags) {
  v1::RevokeTokenRequest request;
  request.set_id(Printable(flags.id));
  ASSIGN_OR_RETURN(const auto token, Ask<v1::JoinToken>(client, "RevokeToken", request));
  PrintLine("Deleted join token {}", token.id());
  if (!token.connected().empty()) {
    Note(fmt::format(
        "this has cut off {}, whose jobs go on until the lease passes; join again with another "
        "token to keep them",
        Join(ConnectedWith(token), ", ")));
  }
  return kSuccess;
}

}  // namespace

void AddClusterCommands(Cli& cli) {
  auto& init = cli.Keep<ClusterInitFlags>();
  auto& flags = cli.Keep<TokenFlags>();
  Command& cluster =
      cli.root()
          .Sub("cluster", "Make this machine a control plane, which clusters and machines join")
          .Examples({"armadactl cluster init", "armadactl cluster join-command east"});
  cluster.Sub("init", "Give the daemon a port with TLS, and restart it; jobs go on")
      .Option("--listen", "ADDRESS", init.listen, "Where to listen (default: :50051)")
      .Option("--advertise", "HOST[:PORT]", init.advertise,
              "Where others reach it (default: this machine's address)")
      .Flag("--run-jobs-here", init.run_jobs_here, "Also run jobs on this machine")
      .Flag("--no-start", init.no_start, "Only write the certificates and the configuration")
      .Examples({"armadactl cluster init --advertise armada.example.com"})
      .Does([&init]() -> StatusOr<int> {
        ASSIGN_OR_RETURN(const Home home, Home::Locate());
        return InitCluster(home, init);
      });
  cluster.Sub("join-command", "Make a join token, and print the command that uses it")
      .Arguments("NAME", flags.names, "The one executor that may use it (default: any)")
      .Option("--pool", "POOL", flags.pool, "The one pool that its nodes may be in (default: any)")
      .Option("--expires-in", "DURATION", flags.expires_in,
              "Cut its executors off after this long (default: never)")
      .Choice("-o,--output", {"text", "json"}, flags.output, "What to print")
      .Examples({"armadactl cluster join-command east --pool gpu"})
      .Does(cli.WithClient(PrintJoinCommand, flags));
  cli.Verb("get")
      .Sub("join-tokens", "List the join tokens, and the executors that use each")
      .Alias("join-token")
      .Choice("-o,--output", {"table", "json"}, flags.output, "What to print")
      .Examples({"armadactl get join-tokens"})
      .Does(cli.WithClient(ListTokens, flags));
  cli.Verb("delete")
      .Sub("join-token", "Withdraw a join token, and cut off the executors that use it")
      .Argument("TOKEN_ID", flags.id, "As `get join-tokens` lists it")
      .Examples({"armadactl delete join-token 3fa85f6457"})
      .Does(cli.WithClient(DeleteToken, flags));
}

}  // namespace armada
