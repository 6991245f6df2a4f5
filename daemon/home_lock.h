#pragma once

#include "core/base/files.h"
#include "core/os/home.h"

namespace armada {

// Takes the lock that makes this process the only writer of the state folder.
// kAlreadyExists if a daemon is serving it.
StatusOr<Fd> LockHome(const Home& home);

}  // namespace armada
