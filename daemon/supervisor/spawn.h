#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

#include "core/base/files.h"
#include "daemon/supervisor/launch.h"
#include "daemon/supervisor/processes.h"
#include "daemon/supervisor/supervisor.pb.h"

namespace armada {

namespace supervisor = ::armadad::supervisor::v1;

struct SpawnResult {
  pid_t pid = 0;  // 0 if it did not start; the rest says why.
  int exit_code = 0;
  std::string message;
  bool cgroup_refused = false;
  Fd late_failure;                 // Open if the process may not have reached its exec yet.
  std::unique_ptr<Launch> launch;  // If it is set, the process uses it until its exec or its end.
};

// Starts the container's process as the leader of a new session, with its tag, and inside the
// cgroup whose member list is open as `cgroup_fd` (or -1). Our standard input becomes its own.
SpawnResult Spawn(const supervisor::PodSpec& pod, const supervisor::ContainerSpec& spec, Tag tag,
                  int cgroup_fd);

// False if the process has failed instead, and is about to exit.
bool AwaitExec(const Fd& failures);

// Why a process never reached its exec, if so. Call it once the process has ended.
std::optional<SpawnResult> ReadFailure(const Fd& failures, const supervisor::ContainerSpec& spec);

}  // namespace armada
