#pragma once

// Running under systemd.

#include <sys/types.h>

#include <string>
#include <string_view>

#include "core/base/status.h"

namespace armada {

// Where a process stands among systemd's units.
struct UnitPlace {
  std::string unit;      // The innermost service or scope, such as "session-4.scope"; or empty.
  bool of_user = false;  // Under a user's own manager.

  // As in "systemctl --user restart armadad.service".
  std::string Command(std::string_view verb) const;
};

UnitPlace UnitOf(pid_t pid);

// Whether systemd itself started the process, and not something else that runs in its unit.
bool IsMainProcess(pid_t pid);

// The value that a process started with. Empty if it had none, or is not ours to read.
std::string VariableOf(pid_t pid, std::string_view name);

// Removes NOTIFY_SOCKET from the environment and returns it, so that no child speaks for us. Call
// it before any thread is started.
std::string TakeNotifySocket();

// Tells systemd that the service is up, as sd_notify(3) would. Does nothing if `socket` is empty.
Status NotifyReady(const std::string& socket);

}  // namespace armada
