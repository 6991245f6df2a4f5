// spawn_loop COUNT SLOTS: runs /bin/true so many times, and does nothing else. A thread for each
// slot, since posix_spawn waits for the exec.

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "core/base/check.h"
#include "core/base/text.h"

int main(int argc, char** argv) {
  CHECK(argc == 3, "usage: spawn_loop COUNT SLOTS");
  const std::span<char*> words(argv, argc);
  std::atomic<std::int64_t> left = armada::ParseInt(words[1]).value_or(0);
  std::string program = "/bin/true";
  std::vector<std::jthread> slots(armada::ParseInt(words[2]).value_or(1));
  for (std::jthread& slot : slots) {
    slot = std::jthread([&] {
      const std::array<char*, 2> command = {program.data(), nullptr};
      while (left-- > 0) {
        pid_t pid = 0;
        int status = 0;
        CHECK(posix_spawn(&pid, command[0], nullptr, nullptr, command.data(), environ) == 0 &&
                  waitpid(pid, &status, 0) == pid && status == 0,
              "{} failed", program);
      }
    });
  }
}
