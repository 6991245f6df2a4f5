#include "daemon/supervisor/spawn.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>
#include <vector>

#include "core/base/files.h"
#include "core/base/text.h"
#include "daemon/supervisor/exit_codes.h"

namespace armada {
namespace {

constexpr std::string_view kDefaultPath = "/usr/local/bin:/usr/bin:/bin";

// How long another account's process is given to reach its exec before we turn to other work.
constexpr int kExecPatienceMs = 100;

std::vector<std::string> Candidates(const std::string& program, std::string_view path) {
  if (program.empty() || program.find('/') != std::string::npos) return {program};
  std::vector<std::string> candidates;
  for (const std::string_view folder : Split(path, ':')) {
    candidates.push_back(fmt::format("{}/{}", folder.empty() ? "." : folder, program));
  }
  return candidates;
}

// Opening /dev/stdout checks the rights to the file, but not to the state folder around it. The
// file stays ours: its owner could take a lease on it, and so block whoever reads it.
void LetReopen(const Fd& log, const supervisor::Account& account) {
  if (fchown(log.get(), geteuid(), account.gid()) == 0) fchmod(log.get(), 0660);
}

SpawnResult Explain(const LaunchFailure& failure, const supervisor::ContainerSpec& spec) {
  const std::string cause = std::generic_category().message(failure.error);
  if (failure.step == LaunchFailure::Step::kCgroup) return {.cgroup_refused = true};
  if (failure.step == LaunchFailure::Step::kAccount) {
    return {
        .exit_code = kCannotRun,
        .message = fmt::format(
            "cannot switch to the job's account: {}; `armadad --check` tests the accounts", cause)};
  }
  if (failure.step == LaunchFailure::Step::kFolder && spec.stated_folder().empty()) {
    return {.exit_code = kCannotRun,
            .message = fmt::format("cannot enter the job's working folder: {}; restore the folder "
                                   "that it was submitted from, or submit it from another",
                                   cause)};
  }
  if (failure.step == LaunchFailure::Step::kFolder) {
    return {.exit_code = kCannotRun,
            .message = fmt::format(
                "cannot enter the job's working folder {}: {}; create it, or change workingDir",
                spec.stated_folder(), cause)};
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
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return Refused("cannot start a process", errno);
  Fd failures(ends[0]);
  Fd failures_in_child(ends[1]);

  auto memory = std::make_unique_for_overwrite<Launch>();
  Launch& launch = *memory;
  launch.folder = spec.folder().c_str();
  launch.pod = &pod;
  launch.tag = tag;
  launch.cgroup = cgroup_fd;
  launch.output = output.get();
  launch.error = error.get();
  launch.failures = failures_in_child.get();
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

  if (pod.has_account()) {
    LetReopen(output, pod.account());
    LetReopen(error, pod.account());
  }
  // Nothing else hangs on the exec of a pod's only container, unless its cgroup may refuse it.
  const bool go_on = !pod.has_account() && pod.containers_size() == 1 && cgroup_fd < 0;
  const pid_t pid = pod.has_account() ? LaunchAsAccount(launch)
                    : go_on           ? LaunchAndGoOn(launch)
                                      : LaunchAndWait(launch);
  if (pid < 0) return Refused("cannot start a process", errno);
  failures_in_child.Close();
  if (go_on) return {.pid = pid, .late_failure = std::move(failures), .launch = std::move(memory)};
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

bool AwaitExec(const Fd& failures) {
  pollfd told{failures.get(), POLLIN, 0};
  while (poll(&told, 1, -1) <= 0) {
  }
  return (told.revents & POLLIN) == 0;
}

std::optional<SpawnResult> ReadFailure(const Fd& failures, const supervisor::ContainerSpec& spec) {
  LaunchFailure failure{};
  if (TEMP_FAILURE_RETRY(read(failures.get(), &failure, sizeof failure)) <= 0) return std::nullopt;
  return Explain(failure, spec);
}

}  // namespace armada
