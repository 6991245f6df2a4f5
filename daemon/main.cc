#include <fcntl.h>
#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <exception>

#include <CLI/CLI.hpp>
#include <absl/synchronization/mutex.h>

#include "core/base/text.h"
#include "core/os/launch.h"
#include "core/os/service.h"
#include "core/os/system.h"
#include "core/tls/digest.h"
#include "daemon/agent/commands.h"
#include "daemon/auth/password_prompt.h"
#include "daemon/auth/passwords.h"
#include "daemon/auth/secrets.h"
#include "daemon/daemon.h"
#include "daemon/describe_flags.h"
#include "daemon/executor/gpus.h"
#include "daemon/home_lock.h"
#include "daemon/log_commands.h"
#include "daemon/logging/logging.h"
#include "daemon/supervisor/cgroups.h"
#include "daemon/supervisor/processes.h"
#include "daemon/supervisor/supervisor.h"
#include "daemon/workspace/step.h"

namespace armada {
namespace {

constexpr int kBadUsage = 2;
constexpr int kNotRunning = 3;

// As when a job's own armadactl finds that the daemon has crashed. Records name runs by their
// bytes.
bool StartedByOwnJob(const Home& home) {
  constexpr std::size_t kMaxRecordsBytes = std::size_t{256} << 20U;
  const std::optional<Id> run = Id::FromUuid(GetEnv("ARMADA_RUN_ID"));
  return run &&
         ReadFile(home.supervisor_records(), kMaxRecordsBytes).value_or("").find(run->Bytes()) !=
             std::string::npos;
}

Status RunDaemon(const Home& home, const DaemonFlags& flags, Fd& starter) {
  RETURN_IF_ERROR(home.Prepare());
  const bool by_own_job = starter && StartedByOwnJob(home);
  if (by_own_job) RestoreVisibleGpus(home);
  ASSIGN_OR_RETURN(const Settings settings, LoadSettings(home, flags));
  SetLogFormat(settings.log_format);
  ASSIGN_OR_RETURN(Fd lock, LockHome(home));
  lock.Release();  // Held until the process is gone, which is what `daemon stop` waits for.

  if (starter) UntagThisProcess();
  if (by_own_job) LeaveJobCgroup();
  SaveVisibleGpus(home);
  RaiseOpenFileLimit();
  // An arena for each thread, and thresholds that only grow, would keep a large submit's memory.
  mallopt(M_ARENA_MAX, 2);
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 2 << 20);

  std::string service_manager = TakeNotifySocket();
  if (starter) service_manager.clear();  // Inherited through armadactl, from some other service.
  return Serve(home, flags, settings, [&] {
    std::string saved;
    for (const std::string& argument : flags.ToArguments()) saved.append(argument) += '\0';
    if (const Status status = ReplaceFile(home.daemon_flags(), saved); !status.ok()) {
      LogWarning("cannot save the daemon's flags: {}", Message(status));
    }
    Announce(starter, OkStatus());
    if (const Status told = NotifyReady(service_manager); !told.ok()) {
      LogWarning("{}", Message(told));
    }
  });
}

Status RunCheck(const Home& home, const DaemonFlags& flags) {
  ASSIGN_OR_RETURN(const Settings settings, LoadSettings(home, flags));
  for (const std::string& warning : settings.warnings) {
    fmt::print(stderr, "armadad: warning: {}\n", warning);
  }
  return OkStatus();
}

void AddLogCommands(CLI::App& app, LogOptions& options) {
  const auto add = [&](const char* name, const char* help) {
    return app.add_subcommand(name, help)->fallthrough();
  };
  add("backup", "Copy the event log to a file, while it is in use")
      ->add_option("FILE", options.file, "The new file")
      ->type_name("")
      ->required();
  add("verify", "Check the event log, or a backup, from end to end")
      ->add_option("FILE", options.file, "A backup")
      ->type_name("");
  CLI::App& restore = *add("restore", "Fill an empty event log from a backup");
  restore.add_option("FILE", options.file, "The backup")->type_name("")->required();
  restore.add_flag("--keep-unfinished", options.keep_unfinished,
                   "Let jobs that had not ended go on, though they may have run since");
  add("move-log", "Move the event log and the blobs to where the configuration puts them")
      ->add_option("--from", options.from,
                   "The configuration that says where they are (default: in the state folder)")
      ->type_name("FILE");
  add("rebuild-views", "Make this state folder's history anew from the event log");
}

Status RunHashPassword() {
  ASSIGN_OR_RETURN(const std::string password, ReadNewPassword());
  ASSIGN_OR_RETURN(const std::string hash, HashPassword(password));
  return WriteAll(STDOUT_FILENO, hash + "\n");
}

Status RunNewToken() {
  const std::string token = NewToken();
  return WriteAll(STDOUT_FILENO,
                  fmt::format("token: {}\ntokenSha256: {}\n", token, Sha256Hex(token)));
}

CLI::App& AddJoin(CLI::App& app, JoinOptions& options) {
  CLI::App& join = *app.add_subcommand(
      "join", "Join a control plane, and run its jobs on this machine or in a Kubernetes cluster");
  const auto text = [&](const char* name, const char* type, std::string& value, const char* help) {
    return join.add_option(name, value, help)->type_name(type);
  };
  JoinFlags& flags = options.flags;
  text("ADDRESS", "", flags.address, "The control plane's gRPC port, as HOST:PORT")->required();
  text("--token", "TOKEN", flags.token, "The join token (default: $ARMADA_JOIN_TOKEN)");
  text("--token-file", "FILE", options.token_file, "Read the join token from this");
  text("--ca-sha256", "DIGITS", flags.ca_sha256,
       "Trust only the certificate with this fingerprint");
  text("--ca-file", "FILE", flags.ca_file, "Trust only these authorities");
  join.add_flag("--no-tls", flags.no_tls, "Connect without encryption");
  text("--name", "NAME", flags.name, "The executor's name (default: the token's, or the host's)");
  text("--pool", "POOL", flags.pool, "The pool of its nodes (default: the token's, or `default`)");
  text("--config", "FILE", flags.config, "Read this, not executor.yaml in the state folder");
  text("--kubeconfig", "FILE", flags.kubeconfig, "Run jobs as pods, in the cluster of this file");
  text("--kube-context", "NAME", flags.kube_context, "Use this context of the kubeconfig");
  join.add_flag("--in-cluster", flags.in_cluster, "Run jobs as pods, in the cluster of this pod");
  text("--cpus", "N", flags.cpus, "Cpus of this machine to offer to jobs (default: all)");
  text("--memory", "QUANTITY", flags.memory, "Memory to offer to jobs (default: all)");
  text("--account", "NAME", flags.account, "Run the jobs of users on the network as this account");
  join.add_flag("--share-own-account", flags.share_own_account,
                "Let whoever may submit to the control plane run commands as you");
  CLI::Option* detach =
      join.add_flag("--detach", options.detach, "Run in the background, once it has connected");
  join.add_flag("--no-start", options.no_start, "Only check and store the settings")
      ->excludes(detach);
  join.footer(
      "Examples:\n"
      "  armadad join armada.example.com:50051 --token TOKEN --ca-sha256 DIGITS --detach\n"
      "  armadad join armada.example.com:443 --token-file token --name east --kubeconfig "
      "east.yaml");
  return *join.fallthrough();
}

CLI::App& AddExecutor(CLI::App& app, ExecutorOptions& options, std::string& output) {
  CLI::App& executor = *app.add_subcommand("executor", "Run the executor that has joined");
  executor.fallthrough()->require_subcommand(0, 1);
  executor.add_option("--config", options.config, "Read this, not the file that it joined with")
      ->type_name("FILE");
  executor.add_flag("--detach", options.detach, "Run in the background");
  executor.add_flag("--check", options.check, "Only check the configuration");
  executor.add_subcommand("status", "Show whether it is connected; exit 3 if it is not running")
      ->add_option("-o,--output", output, "What to print")
      ->type_name("text|json")
      ->check(CLI::IsMember({"text", "table", "json"}).description(""));
  executor.add_subcommand("stop", "Stop it, and leave its jobs running");
  return executor;
}

int Exit(std::string_view program, const Status& status) {
  if (status.ok()) return 0;
  if (CurrentLogFormat() == LogFormat::kJson) {
    LogError("{}", Message(status));
  } else {
    fmt::print(stderr, "{}: {}\n", program, Message(status));
  }
  return absl::IsInvalidArgument(status) ? kBadUsage : 1;
}

int ExitAsExecutor(const Home& home, const CLI::App& command, const ExecutorOptions& options,
                   const std::string& output, Fd& starter) {
  if (command.got_subcommand("stop")) return Exit("armadad", StopExecutor(home));
  if (command.got_subcommand("status")) {
    const StatusOr<bool> running = ShowExecutor(home, output == "json");
    return running.ok() && !*running ? kNotRunning : Exit("armadad", running.status());
  }
  const Status status = RunExecutor(home, options, starter);
  Announce(starter, status);
  return Exit("armadad", status);
}

int Main(int argc, char** argv) {
  umask(077);
  if (argc == 2 && argv[0] == kSupervisorName) {
    const StatusOr<Home> home = Home::Locate(argv[1]);
    return Exit(kSupervisorName, home.ok() ? Supervise(*home, kChannelFd) : home.status());
  }
  if (argc == 2 && argv[1] == kStepName) {
    const Status status = RunStep();
    if (!status.ok()) fmt::print(stderr, "{}\n", Message(status));
    return status.ok() ? 0 : 1;
  }

  CLI::App app("The Armada daemon. It runs in the foreground; armadactl starts it when needed.",
               "armadad");
  app.set_version_flag("--version", std::string(Version()));
  std::string folder;
  DaemonFlags flags;
  int ready_fd = -1;
  app.add_option("--home", folder, "The state folder (default: $ARMADA_HOME)")->type_name("DIR");
  app.add_option("--config", flags.config,
                 "Read this, not config.yaml in the state folder (default: $CONFIG_URL)")
      ->type_name("FILE|URL");
  app.add_option("--cpus", flags.cpus, "Cpus to offer to jobs (default: all)")->type_name("N");
  app.add_option("--memory", flags.memory, "Memory to offer to jobs (default: all)")
      ->type_name("QUANTITY");
  app.add_option("--grpc-listen", flags.grpc_listen, "Also serve gRPC on this TCP address")
      ->type_name("ADDRESS");
  app.add_option("--http-listen", flags.http_listen,
                 "Also serve REST on this TCP address (default: $BIND_TO)")
      ->type_name("ADDRESS");
  app.add_flag("--allow-anonymous", flags.allow_anonymous,
               "Let anyone who reaches a loopback port run commands as you");
  bool check = false;
  app.add_flag("--check", check, "Only check the flags and the configuration");
  app.add_option("--ready-fd", ready_fd)->group("");
  const CLI::Option* describe = app.add_flag("--describe")->group("");
  const CLI::Option* print_enforcement = app.add_flag("--print-memory-enforcement")->group("");
  const CLI::App* recover =
      app.add_subcommand("recover", "Keep what can be read of a damaged event log")->fallthrough();
  const CLI::App* hash_password = app.add_subcommand(
      "hash-password", "Read a password from standard input, and print its passwordHash");
  const CLI::App* new_token =
      app.add_subcommand("new-token", "Print a new bearer token, and its tokenSha256");
  LogOptions log_options;
  AddLogCommands(app, log_options);
  JoinOptions join_options;
  const CLI::App& join = AddJoin(app, join_options);
  ExecutorOptions executor_options;
  std::string output;
  const CLI::App& executor = AddExecutor(app, executor_options, output);
  app.require_subcommand(0, 1);
  app.footer(
      "Examples:\n"
      "  armadad --cpus 4 --memory 8Gi\n"
      "  armadad hash-password\n"
      "  armadad backup armada-log.db\n"
      "  armadad recover");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  if (hash_password->parsed()) return Exit("armadad", RunHashPassword());
  if (new_token->parsed()) return Exit("armadad", RunNewToken());

  if (*describe || *print_enforcement) {  // The second is for `armadactl doctor`.
    fmt::print("{}\n", *describe ? DescribeCommandLine(app, app.get_name())
                                 : std::string(MemoryCgroups(OwnCgroup("memory")).method()));
    return 0;
  }

  // Debian's Abseil would look for a cycle whenever gRPC takes a lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);  // A limit on file size then reads as a failed write.
  LogToStandardError();
  SetLogFormat(LogFormat::kText);
  Fd starter(ready_fd);
  if (starter) fcntl(starter.get(), F_SETFD, FD_CLOEXEC);
  flags.by_armadactl = static_cast<bool>(starter);

  const StatusOr<Home> home = Home::Locate(folder);
  if (home.ok() && (join.parsed() || executor.parsed())) {
    if (const std::vector<std::string> stray = flags.ToArguments(); check || !stray.empty()) {
      return Exit("armadad",
                  InvalidArgument("{} is the daemon's flag here; `armadad {} --help` lists the "
                                  "executor's, which follow that word",
                                  check ? "--check" : Split(stray.front(), '=').front(),
                                  join.parsed() ? "join" : "executor"));
    }
    return join.parsed() ? Exit("armadad", RunJoin(*home, join_options))
                         : ExitAsExecutor(*home, executor, executor_options, output, starter);
  }
  if (const Status filled = flags.FillFromEnvironment(); !filled.ok())
    return Exit("armadad", filled);
  for (const char* command : kLogCommands) {
    if (!home.ok() || !app.got_subcommand(command)) continue;
    const StatusOr<std::string> report = RunLogCommand(*home, flags, command, log_options);
    if (report.ok()) fmt::print("{}\n", *report);
    return Exit("armadad", report.status());
  }
  const Status status = !home.ok()          ? home.status()
                        : recover->parsed() ? RunRecover(*home)
                        : check             ? RunCheck(*home, flags)
                                            : RunDaemon(*home, flags, starter);
  Announce(starter, status);
  return Exit("armadad", status);
}

}  // namespace
}  // namespace armada

int main(int argc, char** argv) {
  try {
    return armada::Main(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "armadad: %s\n", error.what());
    return 1;
  }
}
