// armadactl daemon. These are always about this machine, whatever server is configured.

#include "cli/daemon_commands.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "cli/cli.h"
#include "cli/client/launcher.h"
#include "cli/ui/job_text.h"
#include "cli/ui/table.h"
#include "core/api/codec/emit.h"
#include "core/api/proto/armadad/fleet.pb.h"
#include "core/base/amounts.h"
#include "core/base/folders.h"
#include "core/base/names.h"
#include "core/base/text.h"
#include "core/os/service.h"
#include "core/os/sockets.h"
#include "core/os/system.h"

namespace armada {
namespace {

using Words = Command::Words;

constexpr auto kAnswerTimeout = std::chrono::seconds(60);
constexpr std::size_t kDaemonLogChunkBytes = std::size_t{1} << 20U;

struct DaemonFlags {
  std::string config;
  std::string cpus;
  std::string memory;
  std::string grpc_listen;
  std::string http_listen;
  bool allow_anonymous = false;
  bool cancel_jobs = false;
  bool keep_jobs = false;
  std::string output = "text";
};

// `earlier`, with each flag that is given now in place of its old value.
StatusOr<Words> StartArguments(const DaemonFlags& flags, Words earlier) {
  std::string config = flags.config;
  if (!config.empty() && !config.starts_with('/') && !HasScheme(config)) {
    ASSIGN_OR_RETURN(const std::string folder, CurrentFolder());
    config = folder + "/" + config;
  }
  const auto set = [&](const std::string& flag, const std::string& value, bool given) {
    if (!given) return;
    std::erase_if(earlier, [&](const std::string& old) { return old.starts_with(flag); });
    earlier.push_back(flag + value);
  };
  set("--config=", config, !config.empty());
  set("--cpus=", flags.cpus, !flags.cpus.empty());
  set("--memory=", flags.memory, !flags.memory.empty());
  set("--grpc-listen=", flags.grpc_listen, !flags.grpc_listen.empty());
  set("--http-listen=", flags.http_listen, !flags.http_listen.empty());
  set("--allow-anonymous", "", flags.allow_anonymous);
  return earlier;
}

// On this very connection: unlike a Client, it never starts a daemon.
Status AskDaemon(Fd socket, const std::string& path, const Client::Proto& request,
                 Client::Proto& reply) {
  const Status status =
      Connection::OverSocket(std::move(socket), {})
          .Call(path, std::array{request.SerializeAsString()},
                std::chrono::steady_clock::now() + kAnswerTimeout,
                [&](std::string_view bytes) { return Client::Parse(bytes, reply); });
  return absl::IsDeadlineExceeded(status) ? Unavailable("the daemon does not answer") : status;
}

StatusOr<v1::DaemonStatus> AskStatus(Fd socket) {
  v1::DaemonStatus status;
  RETURN_IF_ERROR(
      AskDaemon(std::move(socket), "/armadad.v1.Daemon/GetStatus", v1::GetStatusRequest(), status));
  return status;
}

// Returns once the process is gone.
Status StopAndWait(const Home& home, Fd socket, v1::StopRequest::Jobs jobs) {
  const Fd process(static_cast<int>(syscall(SYS_pidfd_open, PeerOf(socket.get()).pid, 0)));
  v1::StopRequest request;
  request.set_jobs(jobs);
  v1::StopReply reply;
  RETURN_IF_ERROR(AskDaemon(std::move(socket), "/armadad.v1.Daemon/Stop", request, reply));
  if (process) {
    pollfd ended{process.get(), POLLIN, 0};
    TEMP_FAILURE_RETRY(poll(&ended, 1, -1));
  } else {
    // An old kernel, or a daemon in another pid namespace.
    ASSIGN_OR_RETURN(const Fd lock, OpenFile(home.daemon_lock(), O_RDONLY));
    TEMP_FAILURE_RETRY(flock(lock.get(), LOCK_SH));
  }
  return OkStatus();
}

bool SupervisorIsRunning(const Home& home) {
  const StatusOr<Fd> lock = OpenFile(home.supervisor_lock(), O_RDONLY);
  return lock.ok() && flock(lock->get(), LOCK_SH | LOCK_NB) != 0;
}

StatusOr<int> ReportStart(StatusOr<Fd> started) {
  ASSIGN_OR_RETURN(Fd socket, std::move(started));
  ASSIGN_OR_RETURN(const v1::DaemonStatus status, AskStatus(std::move(socket)));
  for (const std::string& warning : status.warnings()) Warn(warning);
  PrintLine("Started the daemon (pid {})", status.pid());
  return kSuccess;
}

StatusOr<int> Start(const Home& home, const DaemonFlags& flags) {
  ASSIGN_OR_RETURN(const Words asked, StartArguments(flags, {}));
  const Words saved = SavedDaemonFlags(home);
  ASSIGN_OR_RETURN(const Fd socket, FindDaemon(home));
  for (const auto& [variable, flag] :
       {std::pair("CONFIG_URL", "--config"), std::pair("BIND_TO", "--http-listen")}) {
    if (socket || GetEnv(variable).empty()) continue;
    Note(fmt::format("{} is only for an armadad that you run yourself; here, give {}", variable,
                     flag));
  }
  if (!socket) return ReportStart(FindOrStartDaemon(home, asked.empty() ? saved : asked));
  for (const std::string& argument : asked) {
    if (std::ranges::find(saved, argument) != saved.end()) continue;
    return FailedPrecondition(
        "the daemon is already running, without {}; use `armadactl daemon restart`, which leaves "
        "jobs running",
        argument);
  }
  PrintLine("The daemon is already running (pid {})", PeerOf(socket.get()).pid);
  return kSuccess;
}

StatusOr<int> Stop(const Home& home, const DaemonFlags& flags) {
  if (flags.cancel_jobs && flags.keep_jobs) {
    return InvalidArgument("give --cancel-jobs or --keep-jobs, not both");
  }
  ASSIGN_OR_RETURN(Fd socket, FindDaemon(home));
  // Jobs may be running without it, and only a daemon can count or cancel them.
  if (!socket && !flags.keep_jobs &&
      (SupervisorIsRunning(home) || (flags.cancel_jobs && Exists(home.event_log())))) {
    ASSIGN_OR_RETURN(socket, FindOrStartDaemon(home, SavedDaemonFlags(home)));
  }
  if (!socket) {
    unlink(home.daemon_flags().c_str());
    PrintLine("The daemon is not running");
    return kSuccess;
  }
  RETURN_IF_ERROR(StopAndWait(home, std::move(socket),
                              flags.cancel_jobs ? v1::StopRequest::CANCEL
                              : flags.keep_jobs ? v1::StopRequest::KEEP
                                                : v1::StopRequest::REFUSE_IF_RUNNING));
  unlink(home.daemon_flags().c_str());
  PrintLine("Stopped the daemon");
  return kSuccess;
}

StatusOr<int> Restart(const Home& home, const DaemonFlags& flags) {
  const Words saved = SavedDaemonFlags(home);
  ASSIGN_OR_RETURN(const Words arguments, StartArguments(flags, saved));
  RETURN_IF_ERROR(WithContext(CheckDaemonSettings(home, arguments), "nothing was changed"));
  // Held across the gap, so that no other client starts a daemon without these flags.
  ASSIGN_OR_RETURN(const Fd lock, LockDaemonStart(home));
  ASSIGN_OR_RETURN(Fd socket, FindDaemon(home));
  if (const pid_t pid = socket ? PeerOf(socket.get()).pid : 0; IsMainProcess(pid)) {
    // Ours would be outside the unit, and end with this login.
    return FailedPrecondition("systemd runs this daemon; use `{}`, which leaves jobs running",
                              UnitOf(pid).Command("restart"));
  }
  if (socket) RETURN_IF_ERROR(StopAndWait(home, std::move(socket), v1::StopRequest::KEEP));
  StatusOr<Fd> started = StartDaemon(home, arguments);
  if (!started.ok() && arguments != saved && StartDaemon(home, saved).ok()) {
    Note("the daemon is running with its earlier flags");
  }
  return ReportStart(std::move(started));
}

StatusOr<int> Reload(const Home& home, const DaemonFlags&) {
  ASSIGN_OR_RETURN(Fd socket, FindDaemon(home));
  if (!socket) {
    return Unavailable(
        "the daemon is not running; `armadactl daemon start` starts it with the configuration");
  }
  v1::ReloadReply reply;
  const Status status =
      AskDaemon(std::move(socket), "/armadad.v1.Daemon/Reload", v1::ReloadRequest(), reply);
  if (absl::IsUnimplemented(status)) {
    return FailedPrecondition("this daemon is too old to reload; use `armadactl daemon restart`");
  }
  if (absl::IsInvalidArgument(status)) Note("the daemon keeps its old configuration");
  RETURN_IF_ERROR(status);
  for (const std::string& warning : reply.warnings()) Warn(warning);
  PrintLine("Reloaded {}", reply.path());
  return kSuccess;
}

std::string ReplicaJson(const v1::DaemonStatus::Replica& replica) {
  return JsonObject()
      .Text("name", replica.name())
      .Text("log", replica.log())
      .Text("role", replica.leads() ? "leader" : "follower")
      .Value("ready", replica.problem().empty())
      .TextOrNull("problem", replica.problem())
      .TextOrNull("leader", replica.leader())
      .TextOrNull("leaderAddress", replica.leader_address())
      .Value("term", replica.term())
      .Value("position", replica.position())
      .str();
}

void PrintReplica(const v1::DaemonStatus::Replica& replica) {
  PrintField("Event log", fmt::format("{}, at record {}", replica.log(), replica.position()));
  std::string role = "which leads";
  if (!replica.leads()) {
    role = replica.leader().empty() ? "with no leader"
                                    : fmt::format("following {} at {}", Printable(replica.leader()),
                                                  Printable(replica.leader_address()));
  }
  PrintField("Replica", fmt::format("{}, {}", replica.name(), role));
  PrintField("Not ready", replica.problem(), Colour::kYellow);
}

void PrintStatusJson(const Home& home, const v1::DaemonStatus& status) {
  JsonObject resources;
  for (const v1::DaemonStatus::Resource& resource : status.resources()) {
    resources.Raw(resource.name(), JsonObject()
                                       .Amount("capacity", resource.name(), resource.capacity())
                                       .Amount("allocated", resource.name(), resource.used())
                                       .str());
  }
  PrintLine("{}", JsonObject()
                      .Value("running", true)
                      .Value("pid", status.pid())
                      .Value("supervisorPid", status.supervisor_pid(), status.supervisor_pid() != 0)
                      .Text("version", status.version())
                      .Timestamp("started", status.started_us())
                      .Text("home", home.folder())
                      .Text("socket", home.socket())
                      .TextOrNull("grpcAddress", status.grpc_address())
                      .TextOrNull("httpAddress", status.http_address())
                      .TextOrNull("memoryEnforcement", status.memory_enforcement())
                      .Value("executors", status.executors())
                      .Value("connectedExecutors", status.connected_executors())
                      .Value("queuedJobs", status.queued_jobs())
                      .Value("runningJobs", status.running_jobs())
                      .Value("forwardedJobs", status.forwarded_jobs())
                      .Raw("resources", resources.str())
                      .Raw("warnings", JsonTexts(status.warnings()))
                      .Raw("replica", status.has_replica() ? ReplicaJson(status.replica()) : "null")
                      .str());
}

// Whether the daemon has a node of its own. One that cannot say is too old to be without.
bool RunsJobsItself(const Home& home) {
  StatusOr<Fd> socket = FindDaemon(home);
  if (!socket.ok() || !*socket) return true;
  v1::ListNodesRequest request;
  request.set_executor(std::string(kLocalExecutor));
  v1::NodePage page;
  const Status status =
      AskDaemon(*std::move(socket), "/armadad.v1.Cluster/ListNodes", request, page);
  return status.ok() ? !page.nodes().empty() : !absl::IsNotFound(status);
}

StatusOr<int> ShowStatus(const Home& home, const DaemonFlags& flags) {
  ASSIGN_OR_RETURN(Fd socket, FindDaemon(home));
  if (!socket) {
    const JsonObject stopped =
        JsonObject().Value("running", false).Raw("pid", "null").Text("home", home.folder());
    PrintLine("{}", flags.output == "json" ? stopped.str() : "The daemon is not running");
    return kUnreachable;
  }
  ASSIGN_OR_RETURN(const v1::DaemonStatus status, AskStatus(std::move(socket)));
  if (status.version() != Version()) {
    Note(
        fmt::format("this armadactl is {}; `armadactl daemon restart` starts the armadad beside it",
                    Version()));
  }
  if (flags.output == "json") {
    PrintStatusJson(home, status);
    return kSuccess;
  }
  PrintField("Daemon",
             fmt::format("running as pid {}, version {}, up {}", status.pid(), status.version(),
                         HumanDuration(Now() - FromMicros(status.started_us()))));
  PrintField("State folder", home.folder());
  PrintField("gRPC port", status.grpc_address());
  PrintField("HTTP port", status.http_address());
  if (status.has_replica()) PrintReplica(status.replica());
  const bool follows = status.has_replica() && !status.replica().leads();
  const bool runs_jobs =
      status.supervisor_pid() != 0 || (!status.has_replica() && RunsJobsItself(home));
  if (runs_jobs) {
    PrintField("Supervisor",
               status.supervisor_pid() == 0
                   ? "not connected; see `armadactl daemon logs`"
                   : fmt::format("pid {}, holding memory limits by {}", status.supervisor_pid(),
                                 status.memory_enforcement()));
  }
  if (!follows && (status.executors() > 0 || !runs_jobs)) {
    PrintField("Executors",
               fmt::format("{} of {} connected{}", status.connected_executors(), status.executors(),
                           runs_jobs ? "" : "; this machine runs no jobs"),
               status.connected_executors() < status.executors() ? Colour::kYellow : Colour::kNone);
  }
  PrintField("Jobs",
             fmt::format("{} running, {} queued{}", status.running_jobs(), status.queued_jobs(),
                         status.forwarded_jobs() == 0
                             ? ""
                             : fmt::format(", {} on remotes", status.forwarded_jobs())));
  for (const v1::DaemonStatus::Resource& resource : status.resources()) {
    const std::string used = HumanAmount(resource.name(), resource.used());
    PrintField("Reserved", fmt::format("{} of {}", used.substr(0, used.find(' ')),
                                       HumanAmount(resource.name(), resource.capacity())));
  }
  for (const std::string& warning : status.warnings()) Warn(warning);
  return kSuccess;
}

StatusOr<int> ShowLog(const Home& home, const DaemonFlags&) {
  if (!Exists(home.daemon_log())) {
    Note(fmt::format("no daemon has been started in {}", home.folder()));
    return kSuccess;
  }
  ASSIGN_OR_RETURN(const Fd log, OpenFile(home.daemon_log(), O_RDONLY));
  for (std::uint64_t offset = 0;; offset += kDaemonLogChunkBytes) {
    const StatusOr<std::string> chunk = ReadAt(log.get(), offset, kDaemonLogChunkBytes);
    RETURN_IF_ERROR(WithContext(chunk.status(), Printable(home.daemon_log())));
    Print(*chunk);
    if (chunk->size() < kDaemonLogChunkBytes) return kSuccess;
    RETURN_IF_ERROR(FlushOutput());
  }
}

Command& AddStartFlags(Command& command, DaemonFlags& flags) {
  return command.Option("--cpus", "N", flags.cpus, "Cpus to offer to jobs (default: all)")
      .Option("--memory", "QUANTITY", flags.memory, "Memory to offer to jobs (default: all)")
      .Option("--config", "FILE|URL", flags.config,
              "Read this, not config.yaml in the state folder")
      .Option("--grpc-listen", "ADDRESS", flags.grpc_listen, "Also serve gRPC on this TCP address")
      .Option("--http-listen", "ADDRESS", flags.http_listen, "Also serve REST on this TCP address")
      .Flag("--allow-anonymous", flags.allow_anonymous,
            "Let anyone who reaches a loopback port run commands as you");
}

}  // namespace

StatusOr<int> RestartDaemon(const Home& home, const std::string& grpc_listen) {
  return Restart(home, {.grpc_listen = grpc_listen});
}

void AddDaemonCommands(Cli& cli) {
  auto& flags = cli.Keep<DaemonFlags>();
  const auto action = [&flags](StatusOr<int> (*run)(const Home&, const DaemonFlags&)) {
    return [&flags, run]() -> StatusOr<int> {
      ASSIGN_OR_RETURN(const Home home, Home::Locate());
      return run(home, flags);
    };
  };
  Command& daemon = cli.Verb("daemon");
  AddStartFlags(daemon.Sub("start", "Start it; other commands do so when they need it"), flags)
      .Examples({"armadactl daemon start --cpus 4 --memory 8Gi"})
      .Does(action(Start));
  daemon.Sub("stop", "Stop it; queued jobs wait for the next start")
      .Flag("--cancel-jobs", flags.cancel_jobs, "Cancel all jobs first, queued ones too")
      .Flag("--keep-jobs", flags.keep_jobs, "Leave running jobs running")
      .Examples({"armadactl daemon stop --keep-jobs"})
      .Does(action(Stop));
  AddStartFlags(daemon.Sub("restart", "Restart it with its flags, and leave jobs running"), flags)
      .Examples({"armadactl daemon restart --cpus 2"})
      .Does(action(Restart));
  daemon.Sub("reload", "Read its configuration again; if that is at fault, the old one stays")
      .Examples({"armadactl daemon reload"})
      .Does(action(Reload));
  daemon.Sub("status", "Show its load; exit 3 if it is not running")
      .Choice("-o,--output", {"text", "json"}, flags.output, "What to print")
      .Examples({"armadactl daemon status -o json"})
      .Does(action(ShowStatus));
  daemon.Sub("logs", "Print its own log").Examples({"armadactl daemon logs"}).Does(action(ShowLog));
}

}  // namespace armada
