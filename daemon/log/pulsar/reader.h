#pragma once

#include <memory>

#include "daemon/log/pulsar/session.h"

namespace armada::pulsar {

std::unique_ptr<LogReader> MakeReader(std::shared_ptr<Session> session);

// The last place from which the record after `position` can be read.
StatusOr<Cursor> FindPlaceBefore(Session& session, Position position);

}  // namespace armada::pulsar
