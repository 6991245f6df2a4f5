#include "cli/client/launcher.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "core/base/text.h"
#include "core/os/launch.h"
#include "core/os/sockets.h"
#include "core/os/system.h"

namespace armada {
namespace {

StatusOr<std::string> FindProgram() {
  std::string program = FindProgramIn(ProgramFolder() + ":" + GetEnv("PATH"), "armadad");
  if (!program.empty()) return program;
  return FailedPrecondition("cannot find armadad; put it beside armadactl, or on the PATH");
}

Status RunArmadad(const Home& home, const std::vector<std::string>& flags) {
  ASSIGN_OR_RETURN(const std::string program, FindProgram());
  std::vector<std::string> argv = {program, "--home=" + home.folder(),
                                   fmt::format("--ready-fd={}", kChannelFd)};
  argv.insert(argv.end(), flags.begin(), flags.end());
  std::string if_silent = "armadad ended as it started; `armadactl daemon logs` may say why";
  if (!flags.empty() && flags == SavedDaemonFlags(home)) {
    if_silent += fmt::format(", and its flags are from {}", home.daemon_flags());
  }
  return Launch(program, argv, home.daemon_log(), if_silent);
}

}  // namespace

StatusOr<Fd> FindDaemon(const Home& home) {
  StatusOr<Fd> socket = ConnectTo(home.socket());
  if (absl::IsNotFound(socket.status()) || absl::IsUnavailable(socket.status())) return Fd();
  // We would send it our environment.
  if (socket.ok() && PeerOf(socket->get()).uid == geteuid()) return socket;
  if (!socket.ok() && !absl::IsPermissionDenied(socket.status())) {
    return FailedPrecondition("{}; set ARMADA_HOME to a folder of your own",
                              Message(socket.status()));
  }
  if (struct stat folder{};
      stat(home.folder().c_str(), &folder) == 0 && folder.st_uid == geteuid()) {
    RETURN_IF_ERROR(home.CheckWritable());
  }
  return Error(StatusCode::kPermissionDenied,
               "the state folder {} belongs to another user; set ARMADA_HOME to one of your own",
               home.folder());
}

std::vector<std::string> SavedDaemonFlags(const Home& home) {
  const std::string saved = ReadFile(home.daemon_flags()).value_or("");
  std::vector<std::string> flags;
  for (const std::string_view flag : Split(saved, '\0')) {
    if (!flag.empty()) flags.emplace_back(flag);
  }
  return flags;
}

StatusOr<Fd> FindOrStartDaemon(const Home& home, const std::vector<std::string>& flags) {
  ASSIGN_OR_RETURN(const Fd lock, LockDaemonStart(home));
  ASSIGN_OR_RETURN(Fd socket, FindDaemon(home));
  if (socket) return socket;
  return StartDaemon(home, flags);
}

StatusOr<Fd> LockDaemonStart(const Home& home) {
  RETURN_IF_ERROR(home.Prepare());
  ASSIGN_OR_RETURN(Fd lock, OpenFile(home.start_lock(), O_RDWR | O_CREAT));
  if (TEMP_FAILURE_RETRY(flock(lock.get(), LOCK_EX)) == 0) return lock;
  return SystemError(errno, "cannot lock the state folder");
}

StatusOr<Fd> StartDaemon(const Home& home, const std::vector<std::string>& flags) {
  const Status started = RunArmadad(home, flags);
  if (!started.ok() && !absl::IsAlreadyExists(started)) {
    return WithContext(started, "cannot start the daemon");
  }
  ASSIGN_OR_RETURN(Fd socket, FindDaemon(home));
  if (socket) return socket;
  return Unavailable("armadad ended just after it started; `armadactl daemon logs` may say why");
}

Status CheckDaemonSettings(const Home& home, std::vector<std::string> flags) {
  RETURN_IF_ERROR(home.Prepare());
  flags.emplace_back("--check");
  return RunArmadad(home, flags);
}

}  // namespace armada
