#pragma once

#include <vector>

#include "core/api/proto/armada/event.pb.h"
#include "daemon/views/view_reader.h"

namespace armada {

// The events, in Armada's order, that one row stands for. Always the same for the same row.
StatusOr<std::vector<api::EventMessage>> ToApiEvents(ViewReader& views, const EventRow& event);

}  // namespace armada
