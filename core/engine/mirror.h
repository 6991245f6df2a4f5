#pragma once

#include "core/engine/journal.h"
#include "core/engine/remote_messages.h"
#include "core/scheduler/policy.h"

namespace armada {

// Records what a remote has said of a job that it owns. News may have gaps, since a remote drops
// its old events: a run that starts or ends unannounced is given its beginning here.
void Mirror(const RemoteNews& news, const RetrySettings& retries, IdSource& ids, Journal& journal);

}  // namespace armada
