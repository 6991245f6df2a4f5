#pragma once

// Taking on another account's rights, for a supervisor that is root. Never call these after vfork:
// a process that the account may signal or trace must not share our memory or hold up our thread.

#include "core/base/status.h"
#include "daemon/supervisor/supervisor.pb.h"

namespace armada {

namespace supervisor = ::armadad::supervisor::v1;

// Uses files with the account's rights alone. The real user stays root, so the account can neither
// signal nor inspect this process. False with errno set.
[[nodiscard]] bool ActAs(const supervisor::Account& account);

// For good, before the exec of a job. Neither this process nor any that it starts can gain rights
// or change its tag afterwards. False with errno set.
[[nodiscard]] bool BecomeAccount(const supervisor::Account& account);

// Whether jobs can be run as the account, found by trying it in a child process.
Status CheckAccount(const supervisor::Account& account);

}  // namespace armada
