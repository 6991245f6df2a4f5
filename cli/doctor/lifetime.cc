// A daemon leaves its terminal and its session behind, but neither its cgroup nor its container,
// and CI runners find it by its environment.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <optional>

#include "cli/doctor/checks.h"
#include "cli/doctor/programs.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/service.h"
#include "core/os/system.h"

namespace armada {
namespace {

struct Runner {
  const char* variable;
  const char* job;
};

constexpr auto kRunners = std::to_array<Runner>({
    {"GITHUB_ACTIONS", "GitHub Actions job"},
    {"GITLAB_CI", "GitLab CI job"},
    {"JENKINS_URL", "Jenkins build"},
    {"BUILDKITE", "Buildkite step"},
    {"CIRCLECI", "CircleCI job"},
    {"TF_BUILD", "Azure Pipelines job"},
    {"SLURM_JOB_ID", "Slurm job"},
    {"CI", "CI job"},
});

// What will end a process, and what to do about it.
struct Threat {
  std::string what;  // Follows "the daemon".
  std::string fix;
  bool certain = true;
};

bool SystemdRuns() { return Exists("/run/systemd/system"); }

std::string LingerCommand() { return "loginctl enable-linger " + ShellQuote(UserName()); }

bool Lingers() { return Exists("/var/lib/systemd/linger/" + UserName()); }

std::string RunAsService() {
  return fmt::format("run it as a service: `systemctl --user enable --now armadad`{}",
                     Lingers() ? "" : fmt::format(", and `{}`", LingerCommand()));
}

// Asks logind itself, whose default differs between distributions. The rule is logind.conf(5)'s.
std::optional<bool> LogoutKills() {
  const ProgramAnswer answer =
      AskProgram({FindProgramIn(GetEnv("PATH"), "busctl"), "get-property", "org.freedesktop.login1",
                  "/org/freedesktop/login1", "org.freedesktop.login1.Manager", "KillExcludeUsers",
                  "KillOnlyUsers", "KillUserProcesses"});
  // As in `as 1 "root"`, `as 0` and `b false`.
  const std::vector<std::string_view> lines = Split(answer.output, '\n');
  if (!answer.succeeded || lines.size() != 3) return std::nullopt;
  const std::string user = fmt::format("\"{}\"", UserName());
  const auto listed = [&](std::string_view line) { return line.find(user) != std::string::npos; };
  if (lines[0] == "as 0" ? geteuid() == 0 : listed(lines[0])) return false;
  return lines[1] == "as 0" ? lines[2] == "b true" : listed(lines[1]);
}

std::optional<Threat> FromRunner(pid_t pid) {
  for (const auto& [variable, job] : kRunners) {
    const std::string value = Lower(VariableOf(pid, variable));
    if (value.empty() || value == "false" || value == "0") continue;
    return Threat{fmt::format("ends with its {} ({} is set)", job, variable),
                  "end the step that submits with `armadactl wait`; for jobs that must outlive it, "
                  "start the daemon outside, as a service"};
  }
  return std::nullopt;
}

std::optional<Threat> FromContainer(pid_t pid) {
  const bool inside = Exists("/.dockerenv") || Exists("/run/.containerenv") ||
                      !VariableOf(pid, "KUBERNETES_SERVICE_HOST").empty() ||
                      !VariableOf(pid, "container").empty();
  // It may be the container's own command, or that of a small init.
  if (!inside || pid == 1) return std::nullopt;
  return Threat{"ends when this container's main process does",
                "have that process end with `armadactl wait`, or make it `armadad`; keep "
                "ARMADA_HOME on a volume for queued jobs to survive"};
}

// `service` is the unit of the daemon, if systemd started it.
std::optional<Threat> FromUnit(pid_t pid, const std::string& service) {
  const UnitPlace place = UnitOf(pid);
  if (!place.of_user && place.unit.starts_with("session-")) {
    const std::optional<bool> kills = LogoutKills();
    if (kills == false) return std::nullopt;
    if (kills) return Threat{"is killed at logout (logind's KillUserProcesses)", RunAsService()};
    return Threat{"may be killed at logout: logind did not say whether KillUserProcesses is on",
                  RunAsService(), false};
  }
  const bool own = place.unit == service;
  if (place.of_user && !Lingers()) {
    return Threat{"is killed at your last logout, as your user does not linger",
                  own ? LingerCommand() : RunAsService()};
  }
  if (own || place.unit.empty() || place.unit == "init.scope") return std::nullopt;
  return Threat{fmt::format("belongs to {}, and can be killed when that stops", place.unit),
                RunAsService()};
}

std::optional<Threat> ThreatTo(pid_t pid, const std::string& service) {
  // A service's variables are those of its unit, wherever the command to start it was given.
  const bool in_service = !service.empty() && UnitOf(pid).unit == service;
  if (std::optional<Threat> threat = in_service ? std::nullopt : FromRunner(pid)) return threat;
  return SystemdRuns() ? FromUnit(pid, service) : FromContainer(pid);
}

}  // namespace

void CheckLifetime(pid_t daemon, pid_t supervisor, const Check& check) {
  const std::string service = daemon != 0 && IsMainProcess(daemon) ? UnitOf(daemon).unit : "";
  const std::string who = daemon == 0 ? "a daemon started from here" : "the daemon";
  if (const std::optional<Threat> threat = ThreatTo(daemon == 0 ? getpid() : daemon, service)) {
    const std::string message = fmt::format("{}, with its running jobs, {}", who, threat->what);
    return threat->certain ? check.Warn(message, threat->fix) : check.Note(message, threat->fix);
  }
  // It outlives daemons, so it may be from an earlier one's login.
  if (const std::optional<Threat> threat =
          supervisor > 0 && daemon != 1 ? ThreatTo(supervisor, service) : std::nullopt;
      threat && threat->certain) {
    return check.Warn(
        fmt::format("the supervisor of the jobs is older than the daemon, and {}", threat->what),
        fmt::format("when no job is running, run `{}`", service.empty()
                                                            ? "armadactl daemon restart"
                                                            : UnitOf(daemon).Command("restart")));
  }
  check.Ok(service.empty() ? who + " outlives this login" : "the daemon runs as " + service);
}

}  // namespace armada
