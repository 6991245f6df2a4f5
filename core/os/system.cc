#include "core/os/system.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <random>
#include <vector>

#include "core/base/check.h"
#include "core/base/files.h"
#include "core/base/text.h"

namespace armada {
namespace {

std::optional<rlimit> original_file_limit;

std::string AccountField(char* passwd::* field) {
  passwd account{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer;
  getpwuid_r(geteuid(), &account, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->*field : "";
}

// Other threads may have held locks at the fork, so only system calls are allowed here.
[[noreturn]] void ExecDetached(const char* program, char* const* argv, int input, int log,
                               int channel) {
  // Out of the way first: the caller may have had descriptors 0 to 3 closed.
  std::array sources = {input, log, log, channel};
  for (int& fd : sources) fd = fcntl(fd, F_DUPFD, kChannelFd + 1);
  for (int fd = 0; fd <= kChannelFd; ++fd) dup2(sources[fd], fd);
  CloseFilesFrom(kChannelFd + 1);

  // What the caller ignored or blocked would pass through exec, and on to every job.
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  if (original_file_limit) setrlimit(RLIMIT_NOFILE, &*original_file_limit);

  if (chdir("/") == 0) execv(program, argv);
  _exit(127);
}

}  // namespace

std::string_view Version() { return ARMADA_VERSION; }

Time Now() { return std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now()); }

bool SleepFor(Duration time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

std::uint64_t RandomSeed() {
  std::uint64_t seed = 0;
  if (getentropy(&seed, sizeof seed) == 0) return seed;
  std::random_device device;
  return std::uint64_t{device()} << 32U | device();
}

std::string RandomBytes(std::size_t count) {
  std::string bytes(count, '\0');
  CHECK(getentropy(bytes.data(), count) == 0, "the kernel gives no random bytes");
  return bytes;
}

std::string GetEnv(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

StatusOr<std::string> CurrentFolder() {
  std::array<char, PATH_MAX> buffer;
  if (getcwd(buffer.data(), buffer.size()) != nullptr) return buffer.data();
  return SystemError(errno, "cannot find the current folder (cd to one that exists)");
}

std::string UserFolder() {
  std::string home = GetEnv("HOME");
  return home.empty() ? AccountField(&passwd::pw_dir) : home;
}

std::string UserName() {
  std::string name = AccountField(&passwd::pw_name);
  return name.empty() ? std::to_string(geteuid()) : name;
}

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> buffer{};
  gethostname(buffer.data(), buffer.size() - 1);
  return buffer[0] == '\0' ? "localhost" : buffer.data();
}

std::string BootId() {
  return std::string(Trim(ReadFile("/proc/sys/kernel/random/boot_id").value_or("")));
}

bool IsProgram(const std::string& path) {
  struct stat info{};
  return stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode) && access(path.c_str(), X_OK) == 0;
}

std::string FindProgramIn(std::string_view folders, std::string_view name) {
  for (const std::string_view folder : Split(folders, ':')) {
    std::string program = fmt::format("{}/{}", folder, name);
    if (folder.starts_with('/') && IsProgram(program)) return program;
  }
  return "";
}

std::vector<char*> Pointers(std::span<const std::string> words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

void RaiseOpenFileLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  original_file_limit = limit;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void CloseFilesFrom(int first) {
  if (syscall(SYS_close_range, first, ~0U, 0) == 0) return;
  rlimit limit{};  // Linux before 5.9.
  getrlimit(RLIMIT_NOFILE, &limit);
  const auto end = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, 1U << 20U));
  for (int fd = first; fd < end; ++fd) close(fd);
}

Status SpawnDetached(const std::string& program, std::span<const std::string> argv,
                     const std::string& log, int channel) {
  ASSIGN_OR_RETURN(const Fd input, OpenFile("/dev/null", O_RDONLY));
  ASSIGN_OR_RETURN(const Fd output, OpenFile(log, O_WRONLY | O_CREAT | O_APPEND));
  const std::vector<char*> pointers = Pointers(argv);

  const pid_t child = fork();
  if (child < 0) return SystemError(errno, "cannot start a process");
  if (child == 0) {
    setsid();
    if (fork() != 0) _exit(0);
    ExecDetached(program.c_str(), pointers.data(), input.get(), output.get(), channel);
  }
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  return OkStatus();
}

}  // namespace armada
