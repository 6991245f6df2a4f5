// These are always about this machine's daemon, whatever server is configured.

#include "cli/remote_commands.h"

#include <unistd.h>

#include <cerrno>
#include <utility>

#include "cli/client/config_edit.h"
#include "cli/login_host.h"
#include "cli/remote_file.h"
#include "cli/ui/job_text.h"
#include "cli/ui/table.h"
#include "core/api/proto/armadad/remotes.pb.h"
#include "core/base/text.h"
#include "core/os/home.h"

namespace armada {
namespace {

using v1::RemoteSummary;

struct Flags {
  RemoteFlags remote;
  Command::Words addresses;
  std::string output = "table";
  bool abandon_jobs = false;
  bool no_browser = false;
};

struct Call {
  const Flags& flags;
  const TargetFlags& target;
  const Home& home;
  Client& daemon;

  const std::string& name() const { return flags.remote.name; }
  std::string file() const { return fmt::format("{}/{}.yaml", home.remotes(), name()); }
};

StatusOr<v1::RemoteList> AskRemotes(Client& daemon, const std::string& name) {
  v1::ListRemotesRequest request;
  request.set_name(Printable(name));
  return daemon.Call<v1::RemoteList>("/armadad.v1.Remotes/ListRemotes", request);
}

StatusOr<RemoteSummary> AskRemote(const Call& call) {
  ASSIGN_OR_RETURN(const v1::RemoteList list, AskRemotes(call.daemon, call.name()));
  if (list.remotes().empty()) return absl::InternalError("the daemon's reply lacks the remote");
  return list.remotes(0);
}

Status ReloadRemotes(Client& daemon) {
  return daemon.Call<v1::ReloadReply>("/armadad.v1.Daemon/Reload", v1::ReloadRequest()).status();
}

std::string HealthName(const RemoteSummary& remote) {
  switch (remote.health()) {
    case RemoteSummary::HEALTHY:
      return "healthy";
    case RemoteSummary::UNAUTHENTICATED:
      return "unauthenticated";
    case RemoteSummary::UNCONFIGURED:
      return "unconfigured";
    default:
      return "unreachable";
  }
}

JsonObject ToJsonObject(const RemoteSummary& remote) {
  return JsonObject()
      .Text("name", remote.name())
      .TextOrNull("address", remote.address())
      .TextOrNull("source", remote.source())
      .Text("health", HealthName(remote))
      .TextOrNull("problem", remote.problem())
      .Timestamp("lastHeard", remote.heard_us())
      .Value("waiting", remote.waiting())
      .Value("unconfirmed", remote.unconfirmed())
      .Value("queued", remote.queued())
      .Value("running", remote.running())
      .Value("cancelling", remote.cancelling());
}

void PrintRemotes(const v1::RemoteList& list) {
  Table table({{"NAME"},
               {"ADDRESS"},
               {"HEALTH"},
               {"WAITING", 0, true},
               {"UNCONFIRMED", 0, true},
               {"QUEUED", 0, true},
               {"RUNNING", 0, true},
               {"CANCELLING", 0, true}});
  for (const RemoteSummary& remote : list.remotes()) {
    table.AddRow({{remote.name()},
                  {remote.address()},
                  {HealthName(remote), remote.problem().empty() ? Colour::kGreen : Colour::kYellow},
                  {std::to_string(remote.waiting())},
                  {std::to_string(remote.unconfirmed())},
                  {std::to_string(remote.queued())},
                  {std::to_string(remote.running())},
                  {std::to_string(remote.cancelling())}});
  }
  table.Print();
}

void WarnOfProblem(const RemoteSummary& remote) {
  if (!remote.problem().empty())
    Warn(fmt::format("remote {}: {}", remote.name(), remote.problem()));
}

StatusOr<int> ListRemotes(const Call& call) {
  ASSIGN_OR_RETURN(const v1::RemoteList list, AskRemotes(call.daemon, ""));
  if (call.flags.output == "json") {
    JsonArrayPrinter array;
    for (const RemoteSummary& remote : list.remotes()) array.Add(ToJsonObject(remote));
    array.Close();
  } else if (call.flags.output == "name") {
    for (const RemoteSummary& remote : list.remotes()) PrintLine("{}", remote.name());
  } else if (list.remotes().empty()) {
    Note("there are no remotes; `armadactl remote add NAME HOST:PORT` adds one");
  } else {
    PrintRemotes(list);
    RETURN_IF_ERROR(FlushOutput());
    for (const RemoteSummary& remote : list.remotes()) WarnOfProblem(remote);
  }
  return kSuccess;
}

StatusOr<int> Add(const Call& call) {
  RETURN_IF_ERROR(CheckRemoteName(call.name()));
  TargetFlags target = call.target;
  if (call.flags.addresses.size() + (target.url.empty() ? 0 : 1) > 1) {
    return InvalidArgument("a remote has one address; give no more");
  }
  if (!call.flags.addresses.empty()) target.url = call.flags.addresses.front();
  ASSIGN_OR_RETURN(const std::string text, DescribeRemote(call.flags.remote, target));
  if (Exists(call.file())) {
    return InvalidArgument("remote {} exists already; edit {} and run `armadactl daemon reload`",
                           call.name(), call.file());
  }

  RETURN_IF_ERROR(call.home.Prepare());
  RETURN_IF_ERROR(MakeFolders(call.home.remotes()));
  RETURN_IF_ERROR(RewriteFile(call.file(), text));
  if (const Status loaded = ReloadRemotes(call.daemon); !loaded.ok()) {
    unlink(call.file().c_str());
    return WithContext(loaded, "nothing was added");
  }
  ASSIGN_OR_RETURN(const RemoteSummary remote, AskRemote(call));
  PrintLine("Added remote {} at {}", remote.name(), remote.address());
  RETURN_IF_ERROR(FlushOutput());
  WarnOfProblem(remote);
  return kSuccess;
}

Status RemoveFile(const Call& call) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(call.file()));
  if (unlink(call.file().c_str()) != 0) return SystemError(errno, "cannot remove " + call.file());
  const Status loaded = ReloadRemotes(call.daemon);
  if (loaded.ok()) return OkStatus();
  RETURN_IF_ERROR(RewriteFile(call.file(), text));
  return WithContext(loaded, "the remote stays, as the configuration would be at fault without it");
}

StatusOr<int> Remove(const Call& call) {
  ASSIGN_OR_RETURN(const RemoteSummary remote, AskRemote(call));
  if (!remote.source().empty() && remote.source() != Printable(call.file())) {
    return FailedPrecondition(
        "remote {} is defined in {}; take it out there, and run `armadactl daemon reload`",
        remote.name(), remote.source());
  }
  const std::uint64_t jobs =
      remote.waiting() + remote.unconfirmed() + remote.queued() + remote.running();
  if (jobs > 0 && !call.flags.abandon_jobs) {
    return FailedPrecondition(
        "remote {} has {}; let jobs end or cancel them, or pass --abandon-jobs to fail them here "
        "without telling it",
        remote.name(), Count(jobs, "job"));
  }
  if (!remote.source().empty()) RETURN_IF_ERROR(RemoveFile(call));
  if (call.flags.abandon_jobs) {
    v1::AbandonJobsRequest request;
    request.set_name(remote.name());
    ASSIGN_OR_RETURN(const auto reply, call.daemon.Call<v1::AbandonJobsReply>(
                                           "/armadad.v1.Remotes/AbandonJobs", request));
    if (reply.jobs() > 0) Note(fmt::format("abandoned {}", Count(reply.jobs(), "job")));
  }
  PrintLine("Removed remote {}", remote.name());
  return kSuccess;
}

StatusOr<int> LogInToRemote(const Call& call) {
  ASSIGN_OR_RETURN(const RemoteSummary before, AskRemote(call));
  if (before.source().empty()) return FailedPrecondition("{}", before.problem());
  ASSIGN_OR_RETURN(const RemoteSettings settings, ReadRemote(before.name(), before.source()));
  const auto credentials = Credentials::Create(settings, TerminalLoginHost(!call.flags.no_browser));
  if (credentials == nullptr) {
    return InvalidArgument("remote {} has no login; add one in {}", before.name(), before.source());
  }
  RETURN_IF_ERROR(WithContext(credentials->LogIn(), settings.login_source));
  ASSIGN_OR_RETURN(const RemoteSummary after, AskRemote(call));
  if (after.health() != RemoteSummary::HEALTHY) {
    return Error(after.health() == RemoteSummary::UNREACHABLE ? StatusCode::kUnavailable
                                                              : StatusCode::kUnauthenticated,
                 "remote {}: {}", after.name(), after.problem());
  }
  PrintLine("Logged in to remote {}", after.name());
  return kSuccess;
}

}  // namespace

void AddRemoteCommands(Cli& cli) {
  auto& flags = cli.Keep<Flags>();
  const auto action = [&cli, &flags](StatusOr<int> (*run)(const Call&)) {
    return [&cli, &flags, run]() -> StatusOr<int> {
      ASSIGN_OR_RETURN(const Home home, Home::Locate());
      return run(
          {flags, cli.target_flags(), home, cli.Keep<std::optional<Client>>().emplace(Target())});
    };
  };
  RemoteFlags& remote = flags.remote;
  Command& group =
      cli.root()
          .Sub("remote", "Add and inspect the control planes that this machine forwards jobs to")
          .Examples({"armadactl remote list"});
  group.Sub("add", "Add one, by its address or as a copy of a context")
      .Argument("NAME", remote.name, "What to call it")
      .Arguments("ADDRESS", flags.addresses, "HOST:PORT. Without it, --context or NAME is copied")
      .Option("--ca-file", "FILE", remote.ca_path, "Trust this authority alone")
      .Flag("--no-tls", remote.no_tls, "Connect without TLS")
      .Option("--token-file", "FILE", remote.token_path, "Log in with the token in this file")
      .Option("--default-queue", "NAME", remote.queue, "Its queue (default: the job's own)")
      .Option("--default-namespace", "NAME", remote.kubernetes_namespace,
              "Its namespace for jobs that name none")
      .Option("--binoculars-url", "HOST:PORT", remote.binoculars_url,
              "Where Armada serves logs; {CLUSTER_ID} stands for the cluster")
      .Flag("--processes", remote.processes, "It is an armadad that may get jobs with no image")
      .Flag("--files", remote.files,
            "It is an armadad that may get git checkouts, and keep outputs")
      .Examples(
          {"armadactl remote add team --context team",
           "armadactl remote add lab lab.example.com:50051 --ca-file ca.crt --token-file token"})
      .Does(action(Add));
  group.Sub("list", "Show each one's health and jobs")
      .Choice("-o,--output", {"table", "json", "name"}, flags.output, "What to print")
      .Examples({"armadactl remote list -o json"})
      .Does(action(ListRemotes));
  group.Sub("remove", "Remove one that `remote add` added")
      .Argument("REMOTE", remote.name, "The remote")
      .Flag("--abandon-jobs", flags.abandon_jobs,
            "Fail its jobs here, though they may run on there")
      .Examples({"armadactl remote remove team"})
      .Does(action(Remove));
  group.Sub("login", "Renew the daemon's login to one")
      .Argument("REMOTE", remote.name, "The remote")
      .Flag("--no-browser", flags.no_browser, "Only print the address to open")
      .Examples({"armadactl remote login team"})
      .Does(action(LogInToRemote));
}

}  // namespace armada
