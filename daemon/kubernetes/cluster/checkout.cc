#include "daemon/kubernetes/cluster/checkout.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <vector>

#include "core/base/folders.h"
#include "core/base/text.h"
#include "daemon/kubernetes/cluster/archive.h"
#include "daemon/workspace/plan.h"

namespace armada {
namespace {

constexpr std::size_t kMaxStepErrorBytes = 2000;

StatusOr<pid_t> Spawn(supervisor::ContainerSpec process) {
  std::vector<char*> argv;
  for (std::string& word : *process.mutable_argv()) argv.push_back(word.data());
  argv.push_back(nullptr);
  std::vector<char*> environment;
  std::string& entries = *process.mutable_environment();
  for (std::size_t at = 0; at < entries.size(); at = entries.find('\0', at) + 1) {
    environment.push_back(&entries[at]);
  }
  environment.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, process.output_file().c_str(),
                                   O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, argv[0], &actions, &attributes, argv.data(), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return SystemError(error, "cannot start the process that makes it");
  return pid;
}

// The step that a machine runs. As a process it has an environment of its own, and can be killed.
Status RunCheckoutStep(const supervisor::Step& step, const std::string& folder,
                       const std::stop_token& stop) {
  const std::string log = folder + "/log";
  supervisor::ContainerSpec process;
  RETURN_IF_ERROR(PlanProcess(step, folder, log, process));
  ASSIGN_OR_RETURN(const pid_t pid, Spawn(process));
  siginfo_t end{};
  {
    // It is not reaped while this can fire, so its id is still its own.
    const std::stop_callback cancel(stop, [pid] { kill(-pid, SIGKILL); });
    TEMP_FAILURE_RETRY(waitid(P_PID, pid, &end, WEXITED | WNOWAIT));
  }
  TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
  if (end.si_code != CLD_EXITED) return Unavailable("it was killed by signal {}", end.si_status);
  if (end.si_status == 0) return OkStatus();
  return FailedPrecondition("{}", Excerpt(Trim(ReadFile(log).value_or("")), kMaxStepErrorBytes));
}

StatusOr<Fd> ArchiveIn(const supervisor::Step& step, ReadPiece read, const std::string& folder,
                       const std::stop_token& stop) {
  const supervisor::Step::Checkout& checkout = step.checkout();
  RETURN_IF_ERROR(MakeFolders(checkout.shelf()));
  Shelf shelf(checkout.shelf());
  // The step fetches what is missing, or says that it cannot.
  if (Status copied = CopySnapshot(checkout.snapshot(), read, shelf); !absl::IsNotFound(copied)) {
    RETURN_IF_ERROR(copied);
  }
  RETURN_IF_ERROR(RunCheckoutStep(step, folder, stop));
  ASSIGN_OR_RETURN(const Fd top, OpenFile(folder, O_RDONLY | O_DIRECTORY));
  ASSIGN_OR_RETURN(Fd archive, OpenFile(folder + "/archive", O_RDWR | O_CREAT | O_EXCL));
  RETURN_IF_ERROR(WriteArchive(top.get(), std::string(kCheckoutFolder), archive.get(), stop));
  return archive;
}

}  // namespace

StatusOr<Fd> ArchiveCheckout(supervisor::Step::Checkout checkout, ReadPiece read,
                             const std::string& folder, const std::stop_token& stop) {
  checkout.set_shelf(folder + "/parts");
  checkout.set_folder(JoinPath(folder, kCheckoutFolder));
  supervisor::Step step;
  *step.mutable_checkout() = std::move(checkout);
  step.set_umask(0077);
  StatusOr<Fd> archive = ArchiveIn(step, read, folder, stop);
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
  return archive;
}

}  // namespace armada
