#pragma once

#include <span>

#include "core/api/proto/armadad/link.pb.h"
#include "core/engine/messages.h"
#include "daemon/views/views.h"

namespace armada {

namespace linkv1 = ::armadad::link::v1;

// The engine's orders for an executor elsewhere, with all that it needs to start each job. Each
// message stays far below gRPC's usual limit, unless one spec alone is larger.
StatusOr<std::vector<linkv1::Orders>> DescribeOrders(Views& views, std::span<const Order> orders);

}  // namespace armada
