#pragma once

// Jobs as the web page shows them.

#include <span>
#include <string>

#include "core/api/proto/armadad/lookout.pb.h"
#include "daemon/views/view_reader.h"

namespace armada {

// With those of their annotations that have these keys.
Status AddFoundJobs(ViewReader& views, std::span<const JobNumber> jobs,
                    std::span<const std::string> annotations, v1::FoundJobs& found);

StatusOr<v1::JobDetails> DetailsOf(ViewReader& views, const JobRow& job);

}  // namespace armada
