#include "daemon/agent/commands.h"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <thread>
#include <utility>

#include "core/api/codec/emit.h"
#include "core/base/text.h"
#include "core/os/launch.h"
#include "core/os/service.h"
#include "core/os/system.h"
#include "daemon/agent/agent.h"
#include "daemon/agent/join.h"
#include "daemon/agent/runtimes.h"
#include "daemon/link/lease.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kPatience = std::chrono::seconds(60);
constexpr auto kLookInterval = std::chrono::milliseconds(10);
constexpr std::size_t kMaxTokenBytes = 64 << 10;

void Note(std::string_view text) { fmt::print(stderr, "armadad: {}\n", text); }

void PrintWarnings(const AgentSettings& settings) {
  for (const std::string& warning : settings.warnings) Note("warning: " + warning);
  if (const auto notice = NoticeOfAccounts(settings)) Note(*notice);
}

// The arguments that run the executor, with the program first.
std::vector<std::string> ExecutorCommand(const AgentFiles& files) {
  std::error_code ignored;
  return {std::filesystem::read_symlink("/proc/self/exe", ignored),
          "--home=" + files.outer().folder(), "executor"};
}

Status Detach(const AgentFiles& files, const std::string& config) {
  std::vector<std::string> argv = ExecutorCommand(files);
  argv.push_back(fmt::format("--ready-fd={}", kChannelFd));
  if (!config.empty()) argv.push_back("--config=" + config);
  const std::string log = files.own().daemon_log();
  return Launch(argv.front(), argv, log,
                fmt::format("the executor ended as it started; {} may say why", log));
}

// This takes the token out of what `ps` shows.
Status BecomeExecutor(const AgentFiles& files) {
  const std::vector<std::string> argv = ExecutorCommand(files);
  const std::vector<char*> pointers = Pointers(argv);
  std::fflush(stdout);
  execv(pointers.front(), pointers.data());
  return SystemError(errno, "cannot start the executor");
}

Status Terminate(const AgentFiles& files, pid_t pid) {
  if (pid <= 0) {
    return FailedPrecondition("the executor runs in another container; stop it from there");
  }
  if (kill(pid, SIGTERM) != 0 && errno != ESRCH) return SystemError(errno, "cannot stop it");
  const auto give_up = Clock::now() + kPatience;
  while (files.Holder() == pid) {
    if (Clock::now() > give_up) {
      return Unavailable("the executor does not stop; kill process {}, and its jobs go on", pid);
    }
    std::this_thread::sleep_for(kLookInterval);
  }
  return OkStatus();
}

// An executor that is refused is stopped. One that may yet get through is left to try.
Status AwaitConnection(const AgentFiles& files) {
  const std::string log = files.own().daemon_log();
  for (const auto give_up = Clock::now() + kPatience; Clock::now() < give_up;) {
    const std::optional<AgentState> state = files.ReadState();
    if (!state) return Unavailable("the executor has ended; {} may say why", log);
    if (state->connected) return OkStatus();
    if (!state->problem.ok() && !absl::IsUnavailable(state->problem) &&
        !absl::IsAborted(state->problem)) {
      RETURN_IF_ERROR(Terminate(files, state->pid));
      return state->problem;
    }
    std::this_thread::sleep_for(kLookInterval);
  }
  return Unavailable("the executor has not connected yet, and goes on trying; {} says why", log);
}

// Jobs must not inherit the variable.
StatusOr<std::string> TakeToken(const JoinOptions& options) {
  std::string token = GetEnv(kTokenVariable);
  unsetenv(kTokenVariable);
  if (!options.token_file.empty()) {
    if (!options.flags.token.empty()) {
      return InvalidArgument("give --token or --token-file, not both");
    }
    const StatusOr<std::string> text = ReadFile(options.token_file, kMaxTokenBytes);
    if (!text.ok()) return InvalidArgument("--token-file: {}", Message(text.status()));
    if (Trim(*text).empty()) {
      return InvalidArgument("{} is empty; put the token in it", Printable(options.token_file));
    }
    token = *text;
  } else if (!options.flags.token.empty()) {
    token = options.flags.token;
  }
  return std::string(Trim(token));
}

// Whether `kept` came of these same flags.
bool IsRepeat(JoinFlags given, const JoinFlags& kept) {
  if (given.name.empty()) given.name = kept.name;
  if (given.pool.empty()) given.pool = kept.pool;
  return !kept.name.empty() && given == kept;
}

std::string DescribeLink(const AgentState& state) {
  const std::string time = HumanDuration(Now() - state.since);
  if (state.connected) return fmt::format("connected for {}", time);
  return fmt::format("not connected for {}: {}", time,
                     state.problem.ok() ? "it is starting" : Message(state.problem));
}

std::string JsonOrNull(std::string_view text) { return text.empty() ? "null" : JsonString(text); }

}  // namespace

Status RunJoin(const Home& home, JoinOptions options) {
  ASSIGN_OR_RETURN(const AgentFiles files, AgentFiles::In(home));
  JoinFlags& flags = options.flags;
  ASSIGN_OR_RETURN(flags.token, TakeToken(options));
  flags.MakePathsAbsolute();
  ASSIGN_OR_RETURN(AgentSettings settings, LoadAgentSettings(files, flags));
  const JoinFlags kept = JoinFlags::Load(files.flags()).value_or(JoinFlags());
  flags.kubernetes = settings.kubernetes.has_value();
  // The context is pinned, or `kubectl config use-context` would move the executor to another
  // cluster.
  const bool follows_current = flags.kubernetes && settings.kubernetes->context.empty();
  if (follows_current && flags.kubeconfig == kept.kubeconfig && flags.config == kept.config) {
    settings.kubernetes->context = kept.kube_context;
  }
  ASSIGN_OR_RETURN(const std::string context, CheckClusterAccess(settings));
  if (follows_current) flags.kube_context = context;
  RETURN_IF_ERROR(files.Prepare());

  const bool repeat = IsRepeat(flags, kept);
  if (const std::optional<pid_t> pid = files.Holder()) {
    if (!repeat || !(options.detach || options.no_start)) {
      return FailedPrecondition(
          "an executor already runs in {}; stop it with `armadad executor stop`, which leaves jobs "
          "running, or give another --home",
          home.folder());
    }
    fmt::print("Executor {} has joined already (pid {})\n", kept.name, *pid);
    return OkStatus();
  }

  const StatusOr<JoinFlags> accepted = AskToJoin(flags, kept, settings, Note);
  if (accepted.ok()) {
    RETURN_IF_ERROR(accepted->Save(files.flags()));
  } else if (repeat && absl::IsUnavailable(accepted.status())) {
    // It may have jobs, and a lease to keep to.
    Note(
        fmt::format("warning: {} (going on, as it has joined before)", Message(accepted.status())));
  } else {
    return accepted.status();
  }

  if (!options.detach && !options.no_start) return BecomeExecutor(files);
  PrintWarnings(settings);
  if (!options.no_start) RETURN_IF_ERROR(Detach(files, ""));
  if (!accepted.ok()) return OkStatus();
  if (!options.no_start) RETURN_IF_ERROR(AwaitConnection(files));
  fmt::print("Joined {} as executor {}{}\n", settings.control_plane.remote.url, accepted->name,
             options.no_start ? "; `armadad executor` runs it" : "");
  return OkStatus();
}

Status RunExecutor(const Home& home, const ExecutorOptions& options, Fd& starter) {
  ASSIGN_OR_RETURN(const AgentFiles files, AgentFiles::In(home));
  unsetenv(kTokenVariable);
  ASSIGN_OR_RETURN(JoinFlags flags, JoinFlags::Load(files.flags()));
  if (!options.config.empty()) flags.config = options.config;
  flags.MakePathsAbsolute();
  ASSIGN_OR_RETURN(const AgentSettings settings, LoadAgentSettings(files, flags));
  if (settings.name.empty() || settings.control_plane.remote.url.empty()) {
    return InvalidArgument(
        "{} has joined no control plane; run the command that `armadactl cluster join-command` "
        "prints there, or set name and controlPlane.armadaUrl in {}",
        home.folder(), flags.config.empty() ? files.default_config() : Printable(flags.config));
  }
  if (options.check || options.detach) PrintWarnings(settings);
  // A file for a pod may be checked anywhere.
  const bool for_pod = settings.kubernetes && settings.kubernetes->in_cluster;
  if (options.check) return for_pod ? OkStatus() : CheckClusterAccess(settings).status();
  RETURN_IF_ERROR(files.Prepare());

  if (options.detach) {
    const bool was_running = files.Holder().has_value();
    if (!was_running) RETURN_IF_ERROR(Detach(files, flags.config));
    fmt::print("{} (pid {})\n",
               was_running ? "The executor is already running" : "Started the executor",
               files.Holder().value_or(0));
    return OkStatus();
  }
  SetLogFormat(settings.log_format);
  std::string service_manager = TakeNotifySocket();
  if (starter) service_manager.clear();  // Inherited from some other service.
  return RunAgent(files, settings, [&] {
    Announce(starter, OkStatus());
    if (const Status told = NotifyReady(service_manager); !told.ok()) {
      LogWarning("{}", Message(told));
    }
  });
}

StatusOr<bool> ShowExecutor(const Home& home, bool json) {
  ASSIGN_OR_RETURN(const AgentFiles files, AgentFiles::In(home));
  const std::optional<AgentState> running = files.ReadState();
  const AgentState state = running.value_or(AgentState());
  const std::string_view runtime = state.name.empty() ? ""
                                   : state.kubernetes ? "kubernetes"
                                                      : "machine";
  if (json) {
    fmt::print(R"({{"running":{},"pid":{},"connected":{},"problem":{},"name":{},"address":{},)"
               R"("runtime":{},"version":{},"home":{}}})"
               "\n",
               running.has_value(), state.pid == 0 ? "null" : std::to_string(state.pid),
               state.connected, JsonOrNull(Message(state.problem)), JsonOrNull(state.name),
               JsonOrNull(state.address), JsonOrNull(runtime), JsonOrNull(state.version),
               JsonString(home.folder()));
    return running.has_value();
  }
  if (!running) {
    fmt::print("The executor is not running\n");
    return false;
  }
  const auto field = [](std::string_view label, std::string_view value) {
    fmt::print("{:<16}{}\n", fmt::format("{}:", label), value);
  };
  field("Executor",
        fmt::format("{}, running as pid {}, version {}", state.name, state.pid, state.version));
  field("Runtime", runtime);
  field("State folder", home.folder());
  field("Control plane", state.address);
  field("Link", DescribeLink(state));
  if (!state.connected && Exists(files.lease())) {
    const Duration left = Lease(files.lease(), Uptime()).end() - Uptime();
    field("Lease", left > Duration::zero()
                       ? fmt::format("jobs are stopped in about {}", HumanDuration(left))
                       : "passed, so no job runs");
  }
  return true;
}

Status StopExecutor(const Home& home) {
  ASSIGN_OR_RETURN(const AgentFiles files, AgentFiles::In(home));
  const std::optional<pid_t> pid = files.Holder();
  if (pid) RETURN_IF_ERROR(Terminate(files, *pid));
  fmt::print("{}\n", pid ? "Stopped the executor; its jobs go on" : "The executor is not running");
  return OkStatus();
}

}  // namespace armada
