#include <unistd.h>

#include <array>
#include <climits>

#include "cli/client/client.h"
#include "cli/client/launcher.h"
#include "cli/doctor/checks.h"
#include "cli/doctor/programs.h"
#include "core/api/proto/armadad/control.pb.h"
#include "core/base/text.h"
#include "core/os/service.h"
#include "core/os/sockets.h"
#include "core/os/system.h"

namespace armada {
namespace {

namespace v1 = ::armadad::v1;

struct Running {
  v1::DaemonStatus status;
  bool visible = false;  // Its pids mean the same here.
  bool runs_jobs = true;
};

std::optional<Running> FindRunning(const Home& home, std::vector<Finding>& findings) {
  const Check check(findings, "daemon");
  StatusOr<Fd> socket = FindDaemon(home);
  if (!socket.ok()) {
    check.Fail(std::string(Message(socket.status())), "");
    return std::nullopt;
  }
  if (!*socket) {
    if (Exists(home.socket())) {
      check.Warn("not running, and the last one did not stop cleanly",
                 "`armadactl daemon logs` may say why; `armadactl daemon start` resumes its jobs");
    } else {
      check.Ok("not running; the first command that needs it starts it");
    }
    return std::nullopt;
  }

  const pid_t pid = PeerOf(socket->get()).pid;
  Running running;
  const Connection connection = Connection::OverSocket(*std::move(socket), {});
  const Status status =
      connection.Call("/armadad.v1.Daemon/GetStatus", std::array{std::string()},
                      std::chrono::steady_clock::now() + kAnswerTimeout,
                      [&](std::string_view bytes) { return Client::Parse(bytes, running.status); });
  if (!status.ok()) {
    check.Fail(fmt::format("pid {} does not answer: {}", pid, Message(status)),
               "see `armadactl daemon logs`; killing that process leaves jobs running");
    return std::nullopt;
  }
  running.visible = pid == running.status.pid();
  std::vector<Finding> of_executors;
  running.runs_jobs = CheckExecutors(connection, "", Check(of_executors, "executors"));
  if (running.runs_jobs && running.status.supervisor_pid() == 0) {
    check.Fail(fmt::format("pid {} has no supervisor, so no job can start", pid),
               "see `armadactl daemon logs`");
  } else {
    check.Ok(fmt::format("pid {}, with {} running and {} queued", running.status.pid(),
                         Count(running.status.running_jobs(), "job"),
                         running.status.queued_jobs()));
  }
  findings.insert(findings.end(), of_executors.begin(), of_executors.end());
  return running;
}

bool ProgramWasReplaced(pid_t pid) {
  std::array<char, PATH_MAX> path{};
  return readlink(fmt::format("/proc/{}/exe", pid).c_str(), path.data(), path.size() - 1) > 0 &&
         std::string_view(path.data()).ends_with(" (deleted)");
}

// Returns whether `program` can be asked more.
bool CheckVersions(const std::string& program, const std::optional<Running>& running,
                   const Check& check) {
  const std::string together = "install armadad and armadactl together, in one folder";
  if (program.empty()) {
    check.Fail("there is no armadad beside armadactl or on the PATH", together);
    return false;
  }
  const ProgramAnswer answer = AskProgram({program, "--version"});
  if (!answer.succeeded) {
    check.Fail(fmt::format("{} does not run: {}", program, answer.Complaint()), together);
    return false;
  }
  if (answer.output != Version()) {
    check.Warn(
        fmt::format("armadactl is {}, but {} is {}", Version(), program, Excerpt(answer.output)),
        together);
    return true;
  }

  const pid_t pid = running && running->visible ? running->status.pid() : 0;
  const std::string restart = fmt::format(
      "run `{}`, which leaves jobs running",
      pid != 0 && IsMainProcess(pid) ? UnitOf(pid).Command("restart") : "armadactl daemon restart");
  if (running && running->status.version() != Version()) {
    check.Warn(fmt::format("armadactl is {}, but the running daemon is {}", Version(),
                           Excerpt(running->status.version())),
               restart);
  } else if (pid != 0 && ProgramWasReplaced(pid)) {
    check.Warn("armadad has been replaced since the daemon started", restart);
  } else {
    check.Ok(fmt::format("armadactl and {} are {}", program, Version()));
  }
  return true;
}

void CheckConfiguration(const std::string& program, const Home& home, const Check& check) {
  std::vector<std::string> argv = SavedDaemonFlags(home);
  std::string path = DaemonConfigPath(home);
  const bool is_url = HasScheme(path);
  if (is_url) path = "what its URL leads to";  // That may hold a password.
  argv.insert(argv.begin(), {program, "--check", "--home=" + home.folder()});
  const ProgramAnswer answer = AskProgram(argv);

  const std::string fix = fmt::format("correct {}; `armadactl daemon reload` applies it", path);
  const auto without = [](std::string_view text, std::string_view label) {
    return text.substr(text.starts_with(label) ? label.size() : 0);
  };
  if (!answer.succeeded) {
    return check.Fail(std::string(answer.errors.empty() ? "armadad --check failed"
                                                        : without(answer.errors, "armadad: ")),
                      fix);
  }
  if (answer.errors.empty()) {
    return check.Ok(is_url || Exists(path)
                        ? path + " is sound"
                        : fmt::format("there is no {}, so the defaults apply", path));
  }
  for (const std::string_view line : Split(answer.errors, '\n')) {
    check.Warn(std::string(without(line, "armadad: warning: ")), fix);
  }
}

void CheckMemoryLimits(const std::string& method, const Check& check) {
  if (method == "sampling") {
    check.Note("limits are held by sampling, which a brief spike can slip past",
               "for exact limits, start the daemon where it may make cgroups: as root, or on "
               "cgroup v2 with `systemctl --user enable --now armadad`");
  } else if (!method.empty()) {
    check.Ok("limits are held by " + method);
  } else {
    check.Note("cannot tell how limits are held");
  }
}

}  // namespace

std::string DaemonConfigPath(const Home& home) {
  for (const std::string& flag : SavedDaemonFlags(home)) {
    if (flag.starts_with("--config=")) return flag.substr(flag.find('=') + 1);
  }
  return home.config();
}

bool CheckDaemon(const Home& home, std::vector<Finding>& findings) {
  const std::optional<Running> running = FindRunning(home, findings);
  const std::string program = FindProgramIn(ProgramFolder() + ":" + GetEnv("PATH"), "armadad");
  const bool runs = CheckVersions(program, running, Check(findings, "version"));
  if (runs) CheckConfiguration(program, home, Check(findings, "configuration"));

  const Check lifetime(findings, "lifetime");
  if (!running) {
    CheckLifetime(0, 0, lifetime);
  } else if (running->visible) {
    CheckLifetime(running->status.pid(), running->status.supervisor_pid(), lifetime);
  } else {
    lifetime.Note("the daemon is in another container, where this cannot be checked");
  }
  if (running && !running->runs_jobs) return false;
  CheckMemoryLimits(running ? running->status.memory_enforcement()
                    : runs  ? AskProgram({program, "--print-memory-enforcement"}).output
                            : "",
                    Check(findings, "memory-limits"));
  return true;
}

}  // namespace armada
