#include "daemon/supervisor/spawn.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>
#include <vector>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/supervisor/account.h"
#include "daemon/supervisor/exit_codes.h"

namespace armada {
namespace {

constexpr std::string_view kDefaultPath = "/usr/local/bin:/usr/bin:/bin";

// By the time vfork returns the child has failed or begun its exec, so there is nothing to wait
// for. ThreadSanitizer makes a plain fork of it.
#ifdef __SANITIZE_THREAD__
constexpr int kFailurePipeFlags = O_CLOEXEC;
#else
constexpr int kFailurePipeFlags = O_CLOEXEC | O_NONBLOCK;
#endif

// How long another account's process is given to reach its exec before we turn to other work.
constexpr int kExecPatienceMs = 100;

struct Failure {
  enum class Step : std::uint8_t { kCgroup, kAccount, kFolder, kExec };
  Step step;
  int error;
  mode_t program_mode;  // 0 if it does not exist, as far as the job's rights can tell.
};

// All that the child needs, made beforehand: it shares our memory and must not allocate.
struct Launch {
  std::vector<std::string> programs;  // Tried in order.
  std::vector<char*> argv;
  std::vector<char*> environment;
  const char* folder;
  const supervisor::PodSpec* pod;
  Tag tag;
  int cgroup;
  int output;
  int error;
  int failures;
};

std::vector<std::string> Candidates(const std::string& program, std::string_view path) {
  if (program.empty() || program.find('/') != std::string::npos) return {program};
  std::vector<std::string> candidates;
  for (const std::string_view folder : Split(path, ':')) {
    candidates.push_back(fmt::format("{}/{}", folder.empty() ? "." : folder, program));
  }
  return candidates;
}

[[noreturn]] void Fail(const Launch& launch, Failure::Step step, int error) {
  struct stat program{};
  if (step == Failure::Step::kExec) stat(launch.argv[0], &program);
  const Failure failure{step, error, program.st_mode};
  const bool told = write(launch.failures, &failure, sizeof failure) > 0;
  _exit(told ? 0 : kCannotRun);
}

// Ours, which a child inherits. They are read once, since we wait while it would ask.
const std::array<rlimit, RLIM_NLIMITS>& OwnLimits() {
  static const auto limits = [] {
    std::array<rlimit, RLIM_NLIMITS> read{};
    for (int resource = 0; resource < RLIM_NLIMITS; ++resource)
      getrlimit(resource, &read.at(resource));
    return read;
  }();
  return limits;
}

void ApplySettings(const ::armadad::v1::ProcessSettings& settings) {
  setpriority(PRIO_PROCESS, 0, settings.nice());
  for (const auto& wanted : settings.limits()) {
    const auto resource = static_cast<int>(wanted.resource());
    if (resource == RLIMIT_LOCKS || resource < 0 || resource >= RLIM_NLIMITS) continue;
    rlimit limit = OwnLimits().at(resource);
    if (limit.rlim_cur == wanted.soft()) continue;
    limit.rlim_cur = std::min<rlim_t>(wanted.soft(), limit.rlim_max);
    setrlimit(resource, &limit);
  }
}

// The steps that need the supervisor's rights.
void EnterContainer(const Launch& launch) {
  setsid();
  TagThisProcess(launch.tag);
  if (launch.cgroup >= 0 && write(launch.cgroup, "0", 1) != 1) {
    Fail(launch, Failure::Step::kCgroup, errno);
  }
  dup2(launch.output, STDOUT_FILENO);
  dup2(launch.error, STDERR_FILENO);
}

[[noreturn]] void ExecJob(const Launch& launch) {
  if (chdir(launch.folder) != 0) Fail(launch, Failure::Step::kFolder, errno);
  umask(launch.pod->umask());
  if (launch.pod->has_settings()) ApplySettings(launch.pod->settings());
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  int error = ENOENT;
  for (const std::string& program : launch.programs) {
    execve(program.c_str(), launch.argv.data(), launch.environment.data());
    if (errno == ENOENT || errno == ENOTDIR) continue;
    // A folder on the PATH that we may not search does not make the program exist.
    if (errno != EACCES) Fail(launch, Failure::Step::kExec, errno);
    if (launch.programs.size() == 1 || access(program.c_str(), F_OK) == 0) error = EACCES;
  }
  Fail(launch, Failure::Step::kExec, error);
}

// vfork rather than posix_spawn, which can neither join a cgroup nor set a limit before the exec.
// This is sound because the supervisor has one thread and no signal handlers.
[[gnu::noinline]] pid_t Fork(const Launch& launch) {
  const pid_t pid = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (pid == 0) {
    EnterContainer(launch);
    ExecJob(launch);
  }
  return pid;
}

// A plain fork, since the account may stop or stall the child once that has its user id. Returns
// when the child has its session, tag and cgroup, and holds no other file of ours.
pid_t ForkAsAccount(Launch& launch) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return -1;
  const Fd entered(ends[0]);
  Fd entering(ends[1]);
  const pid_t pid = fork();
  if (pid == 0) {
    EnterContainer(launch);
    constexpr int kFailuresFd = STDERR_FILENO + 1;
    dup3(launch.failures, kFailuresFd, O_CLOEXEC);
    launch.failures = kFailuresFd;
    CloseFilesFrom(kFailuresFd + 1);
    if (!BecomeAccount(launch.pod->account())) Fail(launch, Failure::Step::kAccount, errno);
    ExecJob(launch);
  }
  if (pid < 0) return pid;
  entering.Close();
  pollfd closed{entered.get(), POLLIN, 0};
  TEMP_FAILURE_RETRY(poll(&closed, 1, -1));
  return pid;
}

// Opening /dev/stdout checks the rights to the file, but not to the state folder around it. The
// file stays ours: its owner could take a lease on it, and so block whoever reads it.
void LetReopen(const Fd& log, const supervisor::Account& account) {
  if (fchown(log.get(), geteuid(), account.gid()) == 0) fchmod(log.get(), 0660);
}

SpawnResult Explain(const Failure& failure, const supervisor::ContainerSpec& spec) {
  const std::string cause = std::generic_category().message(failure.error);
  if (failure.step == Failure::Step::kCgroup) return {.cgroup_refused = true};
  if (failure.step == Failure::Step::kAccount) {
    return {
        .exit_code = kCannotRun,
        .message = fmt::format(
            "cannot switch to the job's account: {}; `armadad --check` tests the accounts", cause)};
  }
  if (failure.step == Failure::Step::kFolder) {
    return {.exit_code = kCannotRun,
            .message = fmt::format(
                "cannot enter the job's working folder{}{}: {}; create it, or change workingDir",
                spec.stated_folder().empty() ? "" : " ", spec.stated_folder(), cause)};
  }

  const std::string& program = spec.argv(0);
  std::string detail = cause;
  if (failure.error == ENOENT) {
    if (program.find('/') == std::string::npos) {
      detail = "command not found on the job's PATH";
    } else if (failure.program_mode != 0) {
      detail = "its interpreter was not found; check its #! line, and that its lines end in LF";
    }
    if (program.find(' ') != std::string::npos) {
      detail += "; no shell is implied, so write sh -c '...' for a command line";
    }
  } else if (failure.error == EACCES) {
    detail = S_ISDIR(failure.program_mode) ? "it is a folder"
                                           : cause + "; make it executable with chmod +x";
  } else if (failure.error == ENOEXEC) {
    detail = "it is not a program; start a script with a line such as #!/bin/sh";
  }
  return {.exit_code = failure.error == ENOENT ? kNotFound : kCannotRun,
          .message = fmt::format("cannot run '{}': {}", Excerpt(program, 200), detail)};
}

SpawnResult Refused(std::string_view action, int error) {
  return {.exit_code = kCannotRun, .message = std::string(Message(SystemError(error, action)))};
}

}  // namespace

SpawnResult Spawn(const supervisor::PodSpec& pod, const supervisor::ContainerSpec& spec, Tag tag,
                  int cgroup_fd) {
  if (spec.argv().empty()) {
    return {.exit_code = kCannotRun,
            .message =
                "the container has neither command nor args, and the process runtime does "
                "not use its image's entry point; add a command"};
  }
  constexpr int kLogFlags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC;
  const Fd output(open(spec.output_file().c_str(), kLogFlags, 0600));
  if (!output) return Refused("cannot create the job's log", errno);
  const Fd error(open(spec.error_file().c_str(), kLogFlags, 0600));
  if (!error) return Refused("cannot create the job's log", errno);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), kFailurePipeFlags) != 0) return Refused("cannot start a process", errno);
  Fd failures(ends[0]);
  Fd failures_in_child(ends[1]);

  Launch launch{.folder = spec.folder().c_str(),
                .pod = &pod,
                .tag = tag,
                .cgroup = cgroup_fd,
                .output = output.get(),
                .error = error.get(),
                .failures = failures_in_child.get()};
  for (const std::string& word : spec.argv())
    launch.argv.push_back(const_cast<char*>(word.c_str()));
  launch.argv.push_back(nullptr);
  std::string_view path = kDefaultPath;
  for (const std::string_view entry : Split(spec.environment(), '\0')) {
    if (!entry.empty()) launch.environment.push_back(const_cast<char*>(entry.data()));
    if (entry.starts_with("PATH=")) path = entry.substr(5);
  }
  launch.environment.push_back(nullptr);
  launch.programs = Candidates(spec.argv(0), path);
  OwnLimits();  // Not for the first time in the child.

  if (pod.has_account()) {
    LetReopen(output, pod.account());
    LetReopen(error, pod.account());
  }
  const pid_t pid = pod.has_account() ? ForkAsAccount(launch) : Fork(launch);
  if (pid < 0) return Refused("cannot start a process", errno);
  failures_in_child.Close();
  if (pollfd told{failures.get(), POLLIN, 0};
      pod.has_account() && poll(&told, 1, kExecPatienceMs) <= 0) {
    return {.pid = pid, .late_failure = std::move(failures)};
  }
  std::optional<SpawnResult> failure = ReadFailure(failures, spec);
  if (!failure) return {.pid = pid};
  kill(pid, SIGKILL);  // In case it was stopped on its way out.
  TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
  return *std::move(failure);
}

std::optional<SpawnResult> ReadFailure(const Fd& failures, const supervisor::ContainerSpec& spec) {
  Failure failure{};
  if (TEMP_FAILURE_RETRY(read(failures.get(), &failure, sizeof failure)) <= 0) return std::nullopt;
  return Explain(failure, spec);
}

}  // namespace armada
