// fault_simulation [FIRST_SEED [COUNT]]

#include <unistd.h>

#include <array>
#include <csignal>
#include <span>
#include <string>

#include "core/base/text.h"
#include "world.h"

namespace {

constexpr std::int64_t kUsualCount = 400;
// With this many worlds or more, each of these must have happened.
constexpr std::int64_t kCountToCover = 100;
constexpr auto kCovered = std::to_array<const char*>(
    {"commands that outlast their engine", "commits lost", "commits stored with no reply",
     "failed commits that were not", "failed commits that were stored", "jobs forwarded again",
     "leases ahead taken", "leases passed", "preemptions", "recalls", "replays", "reports repeated",
     "resent submits that were not", "resent submits that were stored", "submits in doubt"});

std::string& LastWords() {
  static std::string words;
  return words;
}

// A broken invariant aborts, whether it is the referee's or the engine's own.
void OnFault(int /*signal*/) {
  _exit(write(STDERR_FILENO, LastWords().data(), LastWords().size()) > 0 ? 1 : 2);
}

}  // namespace

int main(int argc, char** argv) {
  const std::span<char*> words(argv, argc);
  const std::int64_t first = argc > 1 ? armada::ParseInt(words[1]).value_or(-1) : 1;
  const std::int64_t count = argc > 2   ? armada::ParseInt(words[2]).value_or(-1)
                             : argc > 1 ? 1
                                        : kUsualCount;
  if (first < 0 || count < 1 || argc > 3) {
    fmt::print(stderr, "usage: {} [FIRST_SEED [COUNT]]\n", words[0]);
    return 2;
  }
  for (const int number : {SIGABRT, SIGSEGV}) static_cast<void>(std::signal(number, OnFault));

  armada::faults::Tally tally;
  for (std::int64_t seed = first; seed < first + count; ++seed) {
    LastWords() = fmt::format("seed {0} fails; `{1} {0}` plays it again\n", seed, words[0]);
    armada::faults::PlayWorld(static_cast<std::uint32_t>(seed), tally);
  }
  for (const auto& [what, times] : tally) fmt::print("{:>12} {}\n", times, what);
  for (const char* what : kCovered) {
    if (count < kCountToCover || tally[what] >= count / 4) continue;
    fmt::print(stderr, "there were too few {} for this to test them\n", what);
    return 1;
  }
  return 0;
}
