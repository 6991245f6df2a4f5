#pragma once

#include <memory>
#include <vector>

#include "daemon/rpc/router.h"
#include "daemon/views/views.h"

namespace armada {

// The jobs as v1::JobPage messages. The views must hold them already.
std::unique_ptr<ReplyStream> ListingOf(Views& views, std::vector<JobNumber> jobs);

}  // namespace armada
