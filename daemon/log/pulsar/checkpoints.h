#pragma once

// A checkpoint is a State, kept as a property of the log's topic. A replica reads on from the
// latest, and so needs neither the time to read all before it nor the messages that were trimmed.

#include "daemon/log/pulsar/admin.h"
#include "daemon/log/pulsar/entries.pb.h"

namespace armada::pulsar {

// An empty state if there is none.
StatusOr<State> LoadCheckpoint(const Admin& admin);

// Removes earlier ones. It needs no fence, as each has a name of its own and the latest counts.
Status SaveCheckpoint(const Admin& admin, State state);

}  // namespace armada::pulsar
