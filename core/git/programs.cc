#include "core/git/programs.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "core/base/folders.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

constexpr std::uint64_t kMaxOutputBytes = std::uint64_t{64} << 20U;
constexpr std::size_t kComplaintBytes = 600;

// `files` become its standard input, output and error. Returns 0 or an errno.
int Launch(const std::vector<std::string>& words, const std::array<int, 3>& files, bool own_session,
           pid_t& pid) {
  const std::vector<char*> argv = Pointers(words);
  std::vector<char*> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    // GIT_CONFIG would have `git config` read another file than every other command does.
    if (!NamesARepository(name) && name != "GIT_CONFIG") environment.push_back(*entry);
  }
  environment.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    posix_spawn_file_actions_adddup2(&actions, files[fd], fd);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t blocked;
  sigemptyset(&blocked);
  if (own_session) sigaddset(&blocked, SIGTERM);  // As sent to all of a job that is cancelled.
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, own_session ? POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID
                                                    : POSIX_SPAWN_SETSIGMASK);
  const int error =
      posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

StatusOr<std::string> Written(const Fd& file) {
  ASSIGN_OR_RETURN(const std::uint64_t size, SizeOf(file.get()));
  return ReadAt(file.get(), 0, std::min(size, kMaxOutputBytes));
}

std::string OneLine(std::string_view text) {
  std::vector<std::string> lines;
  for (const std::string_view line : Split(text, '\n')) {
    if (!Trim(line).empty() && !line.starts_with("hint:")) lines.emplace_back(Trim(line));
  }
  return Excerpt(Join(lines, " "), kComplaintBytes);
}

}  // namespace

bool NamesARepository(std::string_view variable) {
  constexpr std::array<std::string_view, 9> kNames = {"GIT_DIR",
                                                      "GIT_WORK_TREE",
                                                      "GIT_INDEX_FILE",
                                                      "GIT_COMMON_DIR",
                                                      "GIT_PREFIX",
                                                      "GIT_GRAFT_FILE",
                                                      "GIT_OBJECT_DIRECTORY",
                                                      "GIT_ALTERNATE_OBJECT_DIRECTORIES",
                                                      "GIT_SHALLOW_FILE"};
  return std::ranges::find(kNames, variable) != kNames.end();
}

StatusOr<GitResult> RunGit(const std::string& folder, const std::vector<std::string>& arguments,
                           const std::function<bool()>& give_up) {
  ASSIGN_OR_RETURN(const Fd input, OpenFile("/dev/null", O_RDONLY));
  // Unlike pipes, these need no reader, and an ssh that lingers cannot hold us up through them.
  const Fd output(memfd_create("output", MFD_CLOEXEC));
  const Fd errors(memfd_create("errors", MFD_CLOEXEC));
  if (!output || !errors) return SystemError(errno, "cannot run git");

  std::vector<std::string> words = {"git", "-C", folder};
  words.insert(words.end(), arguments.begin(), arguments.end());
  pid_t pid = 0;
  const int error = Launch(words, {input.get(), output.get(), errors.get()}, false, pid);
  if (error == ENOENT) return FailedPrecondition("fetching needs the program git; install it");
  if (error != 0) return SystemError(error, "cannot run git");
  int status = 0;
  pid_t ended = 0;
  while ((ended = TEMP_FAILURE_RETRY(waitpid(pid, &status, give_up ? WNOHANG : 0))) == 0) {
    if (give_up()) {
      kill(pid, SIGKILL);
      TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
      return Unavailable("git did not finish in time");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  if (ended < 0) return SystemError(errno, "lost git");

  GitResult result{.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1};
  ASSIGN_OR_RETURN(result.output, Written(output));
  ASSIGN_OR_RETURN(const std::string complaint, Written(errors));
  result.complaint = WIFEXITED(status) ? OneLine(complaint) : "git was killed";
  return result;
}

StatusOr<TemporaryFolder> TemporaryFolder::Create() {
  const std::string chosen = GetEnv("TMPDIR");
  const std::string parent = chosen.starts_with('/') ? chosen : "/tmp";
  ASSIGN_OR_RETURN(const Fd nowhere, OpenFile("/dev/null", O_WRONLY));
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError(errno, "cannot start a process");
  const Fd watched(ends[0]);
  TemporaryFolder folder;
  folder.lifeline_ = Fd(ends[1]);
  folder.path_ = parent + "/armada-git-XXXXXX";
  if (mkdtemp(folder.path_.data()) == nullptr) {
    const int error = errno;
    return SystemError(error, fmt::format("cannot create a folder in {} (TMPDIR chooses another)",
                                          Printable(parent)));
  }
  const int error = Launch({"/bin/sh", "-c", R"(read _; command -p rm -rf "$0")", folder.path_},
                           {watched.get(), nowhere.get(), nowhere.get()}, true, folder.remover_);
  if (error == 0) return folder;
  rmdir(folder.path_.c_str());
  return SystemError(error, "cannot run /bin/sh");
}

TemporaryFolder::~TemporaryFolder() {
  lifeline_.Close();
  if (remover_ > 0) TEMP_FAILURE_RETRY(waitpid(remover_, nullptr, 0));
}

}  // namespace armada
