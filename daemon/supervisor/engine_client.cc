#include "daemon/supervisor/engine_client.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <thread>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/supervisor/exit_codes.h"

namespace armada {
namespace {

constexpr std::size_t kMaxReplyBytes = std::size_t{64} << 10U;

Fd MemoryFile() { return Fd(memfd_create("armada-engine", MFD_CLOEXEC)); }

std::string EndOf(const Fd& file) {
  const off_t size = std::max<off_t>(lseek(file.get(), 0, SEEK_END), 0);
  std::string text(std::min<std::size_t>(size, kMaxReplyBytes), '\0');
  const off_t from = size - static_cast<off_t>(text.size());
  text.resize(std::max<ssize_t>(pread(file.get(), text.data(), text.size(), from), 0));
  return text;
}

}  // namespace

std::string EngineComplaint(std::string_view errors) {
  constexpr std::size_t kLongest = 600;
  const std::vector<std::string_view> lines = Split(Trim(errors), '\n');
  // Warnings come before it, and docker follows it with a summary.
  const auto first =
      std::ranges::find_if(lines, [](std::string_view line) { return line.starts_with("Error"); });
  std::string_view line = first != lines.end() ? *first : lines.empty() ? "" : lines.back();
  for (const std::string_view prefix : {"Error: ", "Error response from daemon: "}) {
    if (line.starts_with(prefix)) line.remove_prefix(prefix.size());
  }
  return line.empty() ? "the container engine gave no reason" : Excerpt(line, kLongest);
}

pid_t EngineClient::Start(const Words& words, int input, int output, int error,
                          std::string_view environment) const {
  const pid_t child = fork();
  if (child != 0) return child;

  dup2(input, STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(error, STDERR_FILENO);
  std::vector<char*> argv = {const_cast<char*>(engine_.program().c_str())};
  argv.reserve(words.size() + 2);
  for (const std::string& word : words) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  const std::string all = engine_.environment() + std::string(environment);
  std::vector<char*> entries;
  for (const std::string_view entry : Split(all, '\0')) {
    if (!entry.empty()) entries.push_back(const_cast<char*>(entry.data()));
  }
  entries.push_back(nullptr);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execve(argv[0], argv.data(), entries.data());
  const std::string_view cause = strerrordesc_np(errno);
  WriteAll(STDERR_FILENO, fmt::format("Error: cannot run {}: {}\n", argv[0], cause)).IgnoreError();
  _exit(kCannotRun);
}

std::optional<int> EngineClient::Await(pid_t child, Clock::duration timeout) {
  sigset_t awaited;
  sigemptyset(&awaited);
  for (const int number : {SIGCHLD, SIGTERM, kKillContainerSignal}) sigaddset(&awaited, number);
  const Clock::time_point until = Clock::now() + timeout;
  const Demand before = demand_;
  while (demand_ == before) {
    if (int status = 0; waitpid(child, &status, WNOHANG) == child) return status;
    const std::int64_t left = std::chrono::nanoseconds(until - Clock::now()).count();
    if (left <= 0) break;
    const timespec wait{left / std::nano::den, left % std::nano::den};
    const int number = sigtimedwait(&awaited, nullptr, &wait);
    if (number == SIGTERM) demand_ = std::max(demand_, Demand::kTerminate);
    if (number == kKillContainerSignal) demand_ = Demand::kKill;
  }
  return std::nullopt;
}

void EngineClient::Abandon(pid_t child) {
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

EngineClient::Reply EngineClient::Call(const Request& request) {
  // Files, not pipes: an engine leaves helpers behind that would hold a pipe open.
  const Fd input = MemoryFile();
  const Fd output = MemoryFile();
  const Fd errors = MemoryFile();
  const bool ready = input && output && errors && WriteAll(input.get(), request.input).ok() &&
                     lseek(input.get(), 0, SEEK_SET) == 0;
  const pid_t child =
      ready ? Start(request.words, input.get(), output.get(), errors.get(), request.environment)
            : -1;
  if (child < 0) {
    return {.errors = std::string(Message(SystemError(errno, "cannot start a process")))};
  }

  std::optional<int> status;
  while (!status && request.slow && demand_ == Demand::kNone) {
    status = Await(child, std::chrono::hours(1));
  }
  const Clock::time_point give_up = Clock::now() + request.patience;
  while (!status && Clock::now() < give_up) status = Await(child, give_up - Clock::now());
  if (status) return {*status == 0, std::string(Trim(EndOf(output))), EndOf(errors)};
  Abandon(child);
  return {.errors = fmt::format("{} did not answer within {} seconds", engine_.program(),
                                request.patience.count())};
}

void EngineClient::Remove(const std::string& name) {
  Words words = {"rm", "--force", "--volumes", name};
  if (podman()) words.insert(words.end() - 1, "--ignore");
  // podman keeps a container while another, also on its way out, is in its network.
  const Clock::time_point give_up = Clock::now() + std::chrono::seconds(5);
  Reply reply;
  while (!(reply = Call({words})).ok && Clock::now() < give_up) {
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
  }
  if (reply.ok) return;
  WriteAll(STDERR_FILENO, fmt::format("armada-supervisor: cannot remove the container {}: {}\n",
                                      name, EngineComplaint(reply.errors)))
      .IgnoreError();
}

void RemoveForeignFiles(const supervisor::RunRecord& run, const std::string& folder) {
  EngineClient client(run.engine());
  if (client.podman()) {
    client.Call({.words = {"unshare", "find", folder, "-mindepth", "1", "-delete"}, .slow = true});
    return;
  }
  // docker's daemon deletes nothing for its users, but a container of theirs can.
  client.Call(
      {.words = {"run", "--rm", "--pull=never", "--network=none", "--user=0", "--no-healthcheck",
                 "--entrypoint=rm", fmt::format("--volume={}:/armada-scratch:z", folder), "--",
                 run.sweeper_image(), "-rf", "/armada-scratch"},
       .slow = true});
}

}  // namespace armada
