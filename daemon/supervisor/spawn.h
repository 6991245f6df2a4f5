#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "core/base/files.h"
#include "daemon/supervisor/processes.h"
#include "daemon/supervisor/supervisor.pb.h"

namespace armada {

namespace supervisor = ::armadad::supervisor::v1;

struct SpawnResult {
  pid_t pid = 0;  // 0 if it did not start; the rest says why.
  int exit_code = 0;
  std::string message;
  bool cgroup_refused = false;
  Fd late_failure;  // Open if the process has not reached its exec yet.
};

// Starts the container's process as the leader of a new session, with its tag, and inside the
// cgroup whose member list is open as `cgroup_fd` (or -1). Our standard input becomes its own.
SpawnResult Spawn(const supervisor::PodSpec& pod, const supervisor::ContainerSpec& spec, Tag tag,
                  int cgroup_fd);

// Why a process never reached its exec, if so. Call it once the process has ended.
std::optional<SpawnResult> ReadFailure(const Fd& failures, const supervisor::ContainerSpec& spec);

}  // namespace armada
