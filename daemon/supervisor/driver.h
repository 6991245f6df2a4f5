#pragma once

// A driver is a child of the supervisor that takes one container through podman or docker: it
// pulls, creates, starts, signals, inspects and removes it. An engine can take any time over each
// step, and the supervisor waits for none.
//
// SIGTERM has it send the container's stop signal, and kKillContainerSignal has it kill the
// container, as it also does if the supervisor dies. Once it has exited, the container is gone.

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "core/base/files.h"
#include "daemon/supervisor/engine_client.h"

namespace armada {

// The supervisor's end of a driver.
class Driver {
 public:
  static StatusOr<Driver> Start(const supervisor::Engine& engine,
                                const supervisor::ContainerSpec& spec);
  // One that only removes the container of a driver that was killed, and reports it lost.
  static StatusOr<Driver> Sweep(const supervisor::Engine& engine,
                                const supervisor::ContainerSpec& spec);

  pid_t pid() const { return pid_; }

  // Whether a sidecar's first process has started. Never blocks.
  bool HasStarted();
  // Once the driver has exited. Nothing if it was killed.
  std::optional<supervisor::DriverResult> TakeResult();

 private:
  static StatusOr<Driver> Fork(const supervisor::Engine& engine,
                               const supervisor::ContainerSpec& spec, bool sweep);
  void Read();

  pid_t pid_ = 0;
  Fd news_;
  std::string heard_;
};

// Removes the containers of runs that a supervisor before us left. Blocks until that is done.
void RemoveContainers(const std::vector<supervisor::RunRecord>& runs);

}  // namespace armada
