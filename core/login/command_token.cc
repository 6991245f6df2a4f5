#include "core/login/command_token.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <map>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

std::vector<std::string> Environment(const NamedValues& additions) {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    variables.emplace(text.substr(0, text.find('=')), text);
  }
  for (const auto& [name, value] : additions) variables[name] = fmt::format("{}={}", name, value);
  std::vector<std::string> entries;
  entries.reserve(variables.size());
  for (auto& [name, entry] : variables) entries.push_back(std::move(entry));
  return entries;
}

StatusOr<pid_t> Start(const CommandLogin& login, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (!login.interactive) {
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  // The signals that we block or ignore would stay so, and Ctrl-C would not end it.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  const std::vector<std::string> environment = Environment(login.environment);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, login.argv.front().c_str(), &actions, &attributes,
                                 Pointers(login.argv).data(), Pointers(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return pid;
  return InvalidArgument("{}", Message(SystemError(error, "cannot run it")));
}

// Appends what can be read now, or within `wait_ms`. Closes `pipe` at its end.
void ReadSome(Fd& pipe, int wait_ms, std::string& output) {
  pollfd readable{pipe.get(), POLLIN, 0};
  std::array<char, 4096> buffer;
  while (output.size() <= kMaxTokenBytes && poll(&readable, 1, std::exchange(wait_ms, 0)) > 0) {
    const ssize_t size = TEMP_FAILURE_RETRY(read(pipe.get(), buffer.data(), buffer.size()));
    if (size <= 0) return pipe.Close();
    output.append(buffer.data(), size);
  }
}

// Waits for the process and not for the pipe, which an agent that it started may hold for ever.
StatusOr<std::string> Finish(pid_t pid, Fd pipe, const Patience& patience) {
  std::string output;
  int status = 0;
  for (bool ended = false; !ended;) {
    ended = waitpid(pid, &status, WNOHANG) != 0;
    ReadSome(pipe, ended ? 0 : pipe ? Patience::kStepMs : 1, output);
    const bool too_long = output.size() > kMaxTokenBytes;
    if (!too_long && (ended || !patience.spent())) continue;
    if (!ended) {
      kill(pid, SIGKILL);
      TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
    }
    return too_long ? Unauthenticated("it printed over {} bytes, which is no token", kMaxTokenBytes)
                    : Unauthenticated("it did not end in time");
  }
  if (WIFSIGNALED(status)) return Unauthenticated("it was killed by signal {}", WTERMSIG(status));
  if (WEXITSTATUS(status) != 0) return Unauthenticated("it exited with {}", WEXITSTATUS(status));
  return output;
}

StatusOr<Token> Run(const CommandLogin& login, const std::atomic<bool>* cancelled) {
  const StatusOr<std::string> output = CommandOutput(login, Patience(kLoginPatience, cancelled));
  if (output.ok()) return MakeToken(*output, Now());
  if (!absl::IsInvalidArgument(output.status())) return output.status();
  return InvalidArgument("{}; cmd is one program, and its arguments go in args",
                         Message(output.status()));
}

}  // namespace

StatusOr<std::string> CommandOutput(const CommandLogin& login, const Patience& patience) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError(errno, "cannot make a pipe");
  Fd reader(ends[0]);
  Fd writer(ends[1]);
  ASSIGN_OR_RETURN(const pid_t pid, Start(login, writer.get()));
  writer.Close();
  return Finish(pid, std::move(reader), patience);
}

StatusOr<Token> CommandToken(const CommandLogin& login, const std::atomic<bool>* cancelled) {
  StatusOr<Token> token = Run(login, cancelled);
  if (token.ok()) return token;
  // Only the program: a secret may follow it, even in `cmd`.
  const std::string& program = login.argv.front();
  return WithContext(token.status(), Printable(program.substr(0, program.find(' '))));
}

}  // namespace armada
