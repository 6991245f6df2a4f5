#include "cli/doctor/programs.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <thread>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

constexpr std::chrono::seconds kPatience(20);
constexpr std::chrono::milliseconds kLookInterval(2);

std::string Written(const Fd& file) {
  std::string text(std::size_t{64} << 10U, '\0');
  text.resize(std::max<ssize_t>(0, pread(file.get(), text.data(), text.size(), 0)));
  return std::string(Trim(text));
}

}  // namespace

std::string ProgramAnswer::Complaint() const {
  return errors.empty() ? "it gave no reason" : Excerpt(Split(errors, '\n').back(), 300);
}

ProgramAnswer AskProgram(const std::vector<std::string>& argv) {
  // Files, since a pipe would stay open for as long as anything that the program leaves behind.
  const Fd output(memfd_create("output", MFD_CLOEXEC));
  const Fd errors(memfd_create("errors", MFD_CLOEXEC));
  const std::vector<char*> pointers = Pointers(argv);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return {.errors = std::string(Message(SystemError(error, "it cannot be run")))};

  const auto give_up = std::chrono::steady_clock::now() + kPatience;
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > give_up) {
      kill(child, SIGKILL);
      return {.errors = fmt::format("it did not answer in {} seconds", kPatience.count())};
    }
    std::this_thread::sleep_for(kLookInterval);
  }
  return {.succeeded = status == 0, .output = Written(output), .errors = Written(errors)};
}

}  // namespace armada
