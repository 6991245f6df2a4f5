#pragma once

// What a job's first process does between its birth and its exec.

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "daemon/supervisor/processes.h"
#include "daemon/supervisor/supervisor.pb.h"

namespace armada {

// What a child that cannot reach its exec writes to Launch::failures before it exits.
struct LaunchFailure {
  enum class Step : std::uint8_t { kCgroup, kAccount, kFolder, kExec };
  Step step;
  int error;
  mode_t program_mode;  // 0 if it does not exist, as far as the job's rights can tell.
};

// All that the child needs, made beforehand: it shares our memory and must not allocate.
struct Launch {
  std::vector<std::string> programs;  // Tried in order.
  std::vector<char*> argv;
  std::vector<char*> environment;
  const char* folder;
  const ::armadad::supervisor::v1::PodSpec* pod;
  Tag tag;
  int cgroup;  // Its member list, or -1.
  int output;
  int error;
  int failures;
  alignas(16) std::array<std::byte, 16 << 10> stack;
};

// Each returns the child, which has its tag by then, or -1 with errno set. They are sound because
// the supervisor has one thread and no signal handlers.

// Returns when the child has failed or begun its exec.
pid_t LaunchAndWait(const Launch& launch);

// May return sooner. The child then uses `launch`, and all that it points to, until it has closed
// `failures`. Meanwhile we can start other jobs.
pid_t LaunchAndGoOn(Launch& launch);

// For a pod with an account, which may stop or stall the child once that has its user id. So the
// child shares no memory. Returns when it has its session and cgroup, and holds no other file of
// ours.
pid_t LaunchAsAccount(Launch& launch);

}  // namespace armada
