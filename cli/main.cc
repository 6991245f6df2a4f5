#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <exception>

#include <absl/synchronization/mutex.h>
#include <google/protobuf/stubs/logging.h>

#include "cli/cli.h"
#include "cli/ui/terminal.h"

namespace armada {
namespace {

int ExitCodeOf(const Status& status) {
  switch (status.code()) {
    case StatusCode::kInvalidArgument:
    case StatusCode::kNotFound:
    case StatusCode::kOutOfRange:
      return kBadInput;
    case StatusCode::kUnavailable:
      return kUnreachable;
    default:
      return kFailure;
  }
}

// Or the socket to the daemon could get one of their numbers, and our output with it.
void FillClosedStandardFiles() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) std::_Exit(kFailure);
  }
}

[[noreturn]] void Main(Command::Words arguments) {
  FillClosedStandardFiles();
  if (arguments == Command::Words{"--version"}) arguments = {"version"};
  google::protobuf::SetLogHandler(nullptr);  // The server says the same, and better.
  // Debian's Abseil would look for a cycle whenever gRPC takes a lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  mallopt(M_ARENA_MAX, 1);  // Or each of gRPC's threads would map one of its own.
  Cli cli(arguments.empty() ? "" : arguments.front());
  StatusOr<int> code = cli.root().Run(arguments);
  if (const Status flushed = FlushOutput(); code.ok() && *code == kSuccess && !flushed.ok())
    code = flushed;
  if (!code.ok()) PrintError(Message(code.status()));
  std::_Exit(code.ok() ? *code : ExitCodeOf(code.status()));
}

}  // namespace
}  // namespace armada

int main(int argc, char** argv) {
  try {
    armada::Main({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return armada::kFailure;
  }
}
