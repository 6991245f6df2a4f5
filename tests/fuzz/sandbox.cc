#include "sandbox.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <utility>
#include <vector>

#include "core/base/check.h"
#include "core/base/files.h"

// Null in a build with no sanitiser.
// NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitisers' name.
extern "C" [[gnu::weak]] void __sanitizer_symbolize_pc(void*, const char*, char*, std::size_t);

namespace armada {
namespace {

constexpr int kSkipped = 77;  // As CMakeLists.txt has it.

// A sanitiser starts a program to name the functions in a report, which the thread could not.
void StartSymbolizer() {
  if (__sanitizer_symbolize_pc == nullptr) return;
  std::array<char, 256> name{};
  __sanitizer_symbolize_pc(__builtin_return_address(0), "%f", name.data(), name.size());
}

void ReadOnlyIn(const std::string& folder) {
  // Every right of Landlock's first version, of which this is the last.
  const landlock_ruleset_attr all{.handled_access_fs = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1U) - 1};
  const Fd rules(static_cast<int>(syscall(SYS_landlock_create_ruleset, &all, sizeof(all), 0)));
  const Fd place = OpenFile(folder, O_PATH).value();
  const landlock_path_beneath_attr allowed{
      .allowed_access = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
      .parent_fd = place.get()};
  CHECK(syscall(SYS_landlock_add_rule, rules.get(), LANDLOCK_RULE_PATH_BENEATH, &allowed, 0) == 0 &&
            syscall(SYS_landlock_restrict_self, rules.get(), 0) == 0,
        "Landlock fails with errno {}", errno);
}

// What that version of Landlock would let through.
void RefuseCalls() {
  std::vector<sock_filter> filter = {{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)}};
  for (const int call : {SYS_socket, SYS_io_uring_setup, SYS_execve, SYS_execveat, SYS_truncate}) {
    filter.push_back({BPF_JMP | BPF_JEQ | BPF_K, 0, 1, static_cast<std::uint32_t>(call)});
    filter.push_back({BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM});
  }
  filter.push_back({BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW});
  const sock_fprog program{static_cast<std::uint16_t>(filter.size()), filter.data()};
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0, "seccomp fails with errno {}",
        errno);
}

void CheckConfined(const std::string& folder, const std::string& outside) {
  CHECK(ReadFile(folder + "/secret").ok(), "the sandbox cannot read its own folder");
  CHECK(!ReadFile(outside).ok(), "the sandbox can read outside its folder");
  CHECK(!OpenFile(outside, O_WRONLY).ok() && !OpenFile(outside + "-new", O_WRONLY | O_CREAT).ok(),
        "the sandbox can write outside its folder");
  CHECK(!Fd(socket(AF_UNIX, SOCK_STREAM, 0)), "the sandbox can make a socket");
  // There is no such program, so without the filter this would be ENOENT.
  std::string program = folder + "/program";
  const std::array<char*, 2> words = {program.data(), nullptr};
  CHECK(execv(program.c_str(), words.data()) != 0 && errno == EPERM,
        "the sandbox can run a program");
}

void Put(const std::string& path, std::string_view content) {
  const Status status = ReplaceFile(path, content);
  CHECK(status.ok(), "{}", Message(status));
}

}  // namespace

Sandbox::Sandbox() : root_(std::filesystem::temp_directory_path() / "armada-fuzz-XXXXXX") {
  if (syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION) < 1) {
    fmt::print(stderr,
               "this target runs only under Landlock; use Linux 5.13 or later, with it on\n");
    std::_Exit(kSkipped);
  }
  CHECK(mkdtemp(root_.data()) != nullptr, "cannot make {}", root_);
  folder_ = root_ + "/home";
  std::filesystem::create_directory(folder_);
  for (const std::string& place : {root_, folder_})
    Put(place + "/ca.pem", "-----BEGIN CERTIFICATE-----\n");
  Put(folder_ + "/secret", "secret\n");
  Put(folder_ + "/url", "postgresql://user@db.example.com/armada\n");
  fmt::print(stderr, "an input that fails is left in {}\n", folder_);
  StartSymbolizer();
  thread_ = std::thread([this] { Serve(); });
}

Sandbox::~Sandbox() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

Status Sandbox::Run(const std::string& path, std::string_view input,
                    const std::function<Status()>& read) {
  // A rename over an earlier input would make ext4 write each one to the disk.
  unlink(path.c_str());
  Put(path, input);
  std::unique_lock lock(mutex_);
  task_ = &read;
  changed_.notify_all();
  changed_.wait(lock, [this] { return task_ == nullptr; });
  return std::exchange(result_, OkStatus());
}

void Sandbox::Serve() {
  // Each of these binds the calling thread alone, and whatever it starts.
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "prctl fails with errno {}", errno);
  ReadOnlyIn(folder_);
  RefuseCalls();
  CheckConfined(folder_, root_ + "/ca.pem");

  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return task_ != nullptr || stopping_; });
    if (stopping_) return;
    result_ = (*task_)();
    task_ = nullptr;
    changed_.notify_all();
  }
}

}  // namespace armada
