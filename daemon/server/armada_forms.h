#pragma once

// Rows of the views as Armada's messages.

#include <cstdint>

#include "core/api/proto/armada/submit.pb.h"
#include "daemon/views/view_reader.h"

namespace armada {

StatusOr<api::JobSubmitRequestItem> ReadSpec(ViewReader& views, SpecId id);

api::Job ToApiJob(const JobRow& job, const api::JobSubmitRequestItem& spec,
                  const std::string& owner);

google::protobuf::Timestamp ToTimestamp(std::int64_t micros);

api::HealthCheckResponse Serving();

}  // namespace armada
