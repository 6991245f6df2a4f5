#pragma once

#include <memory>

#include "daemon/replica/replica.h"
#include "daemon/rpc/router.h"

namespace armada {

// Has any replica serve what only reads the views, once they are up to date, and passes all other
// calls on to the leader. A call that finds no leader waits for the next, for a while.
std::unique_ptr<Dispatcher> MakeDispatcher(Replica& replica);

}  // namespace armada
