#pragma once

namespace armada {

// Forbids this process and all that it starts to set any process's RLIMIT_LOCKS, so that they can
// neither shed their tag nor take another's. Needs no_new_privs. Safe between fork and exec. False
// with errno set.
[[nodiscard]] bool FreezeTag();

}  // namespace armada
