#include "daemon/supervisor/launch.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <type_traits>

#include "core/base/files.h"
#include "core/os/system.h"
#include "daemon/supervisor/account.h"
#include "daemon/supervisor/exit_codes.h"

namespace armada {
namespace {

using Step = LaunchFailure::Step;
using CallWords = std::array<long, 5>;

// A child that runs beside us shares our errno, so it calls the kernel without the C library. The
// sanitisers keep more than that for each thread.
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(ARMADA_TSAN)
constexpr bool kCallsLeaveErrno = true;

long CallKernel(long number, const CallWords& words) {
  asm volatile("movq %4, %%r10; movq %5, %%r8; syscall"
               : "+a"(number)
               : "D"(words[0]), "S"(words[1]), "d"(words[2]), "r"(words[3]), "r"(words[4])
               : "rcx", "r8", "r10", "r11", "memory");
  return number;
}
#else
constexpr bool kCallsLeaveErrno = false;

long CallKernel(long number, const CallWords& words) {
  const long result = syscall(number, words[0], words[1], words[2], words[3], words[4]);
  return result < 0 ? -errno : result;
}
#endif

template <typename Argument>
long AsCallWord(Argument argument) {
  if constexpr (std::is_pointer_v<Argument>) {
    return reinterpret_cast<long>(argument);
  } else {
    return static_cast<long>(argument);
  }
}

// Returns the error number, or 0.
template <typename... Arguments>
int SystemCall(long number, Arguments... arguments) {
  return static_cast<int>(-std::min(CallKernel(number, {AsCallWord(arguments)...}), 0L));
}

[[noreturn]] void FailLaunch(const Launch& launch, Step step, int error) {
  struct statx program{};
  if (step == Step::kExec) SystemCall(SYS_statx, AT_FDCWD, launch.argv[0], 0, STATX_MODE, &program);
  const LaunchFailure failure{step, error, program.stx_mode};
  const bool told = SystemCall(SYS_write, launch.failures, &failure, sizeof failure) == 0;
  while (true) SystemCall(SYS_exit_group, told ? 0 : kCannotRun);
}

// Ours, which a child inherits. The first call must not be a child's.
const std::array<rlimit64, RLIM_NLIMITS>& OwnLimits() {
  static const auto limits = [] {
    std::array<rlimit64, RLIM_NLIMITS> read{};
    for (int resource = 0; resource < RLIM_NLIMITS; ++resource)
      getrlimit64(resource, &read.at(resource));
    return read;
  }();
  return limits;
}

void ApplySettings(const ::armadad::v1::ProcessSettings& settings) {
  SystemCall(SYS_setpriority, PRIO_PROCESS, 0, settings.nice());
  for (const auto& wanted : settings.limits()) {
    const auto resource = static_cast<int>(wanted.resource());
    if (resource == RLIMIT_LOCKS || resource < 0 || resource >= RLIM_NLIMITS) continue;
    rlimit64 limit = OwnLimits().at(resource);
    if (limit.rlim_cur == wanted.soft()) continue;
    limit.rlim_cur = std::min<rlim64_t>(wanted.soft(), limit.rlim_max);
    SystemCall(SYS_prlimit64, 0, resource, &limit);
  }
}

// The steps that need the supervisor's rights.
void EnterContainer(const Launch& launch) {
  SystemCall(SYS_setsid);
  if (launch.cgroup >= 0) {
    const int error = SystemCall(SYS_write, launch.cgroup, "0", 1);
    if (error != 0) FailLaunch(launch, Step::kCgroup, error);
  }
  SystemCall(SYS_dup3, launch.output, STDOUT_FILENO);
  SystemCall(SYS_dup3, launch.error, STDERR_FILENO);
}

[[noreturn]] void ExecJob(const Launch& launch) {
  if (const int error = SystemCall(SYS_chdir, launch.folder); error != 0) {
    FailLaunch(launch, Step::kFolder, error);
  }
  SystemCall(SYS_umask, launch.pod->umask());
  if (launch.pod->has_settings()) ApplySettings(launch.pod->settings());
  static constexpr sigset_t kNoSignals{};
  SystemCall(SYS_rt_sigprocmask, SIG_SETMASK, &kNoSignals, 0, NSIG / 8);

  int verdict = ENOENT;
  for (const std::string& program : launch.programs) {
    const int error =
        SystemCall(SYS_execve, program.c_str(), launch.argv.data(), launch.environment.data());
    if (error == ENOENT || error == ENOTDIR) continue;
    // A folder on the PATH that we may not search does not make the program exist.
    if (error != EACCES) FailLaunch(launch, Step::kExec, error);
    if (launch.programs.size() == 1 ||
        SystemCall(SYS_faccessat, AT_FDCWD, program.c_str(), F_OK) == 0) {
      verdict = EACCES;
    }
  }
  FailLaunch(launch, Step::kExec, verdict);
}

// Not posix_spawn, which can neither join a cgroup nor set a limit before the exec.
[[gnu::noinline]] pid_t Vfork(const Launch& launch) {
  const pid_t pid = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (pid == 0) {
    EnterContainer(launch);
    ExecJob(launch);
  }
  return pid;
}

int RunBeside(void* launch) {
  EnterContainer(*static_cast<const Launch*>(launch));
  ExecJob(*static_cast<const Launch*>(launch));
}

// While it lasts, children are born with the tag, so that none is ever taken for a stray.
class Birth {
 public:
  explicit Birth(Tag tag) {
    OwnLimits();
    TagThisProcess(tag);
  }
  Birth(const Birth&) = delete;
  Birth& operator=(const Birth&) = delete;
  ~Birth() {
    const int error = errno;
    UntagThisProcess();
    errno = error;
  }
};

}  // namespace

pid_t LaunchAndWait(const Launch& launch) {
  const Birth birth(launch.tag);
  return Vfork(launch);
}

pid_t LaunchAndGoOn(Launch& launch) {
  const Birth birth(launch.tag);
  if (!kCallsLeaveErrno) return Vfork(launch);
  const pid_t pid = clone(RunBeside, launch.stack.end(), CLONE_VM | SIGCHLD, &launch);
  return pid < 0 && errno == EINVAL ? Vfork(launch) : pid;  // As QEMU's user mode answers.
}

pid_t LaunchAsAccount(Launch& launch) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return -1;
  const Fd entered(ends[0]);
  Fd entering(ends[1]);
  const Birth birth(launch.tag);
  const pid_t pid = fork();
  if (pid == 0) {
    EnterContainer(launch);
    constexpr int kFailuresFd = STDERR_FILENO + 1;
    dup3(launch.failures, kFailuresFd, O_CLOEXEC);
    launch.failures = kFailuresFd;
    CloseFilesFrom(kFailuresFd + 1);
    if (!BecomeAccount(launch.pod->account())) FailLaunch(launch, Step::kAccount, errno);
    ExecJob(launch);
  }
  if (pid < 0) return pid;
  entering.Close();
  pollfd closed{entered.get(), POLLIN, 0};
  TEMP_FAILURE_RETRY(poll(&closed, 1, -1));
  return pid;
}

}  // namespace armada
