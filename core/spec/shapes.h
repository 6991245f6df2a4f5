#pragma once

#include "core/api/proto/armadad/log.pb.h"
#include "core/spec/job_spec.h"

namespace armada {

namespace logv1 = ::armadad::log::v1;

// What the scheduler needs of a valid, defaulted job. The class is empty if the job names none.
logv1::Shape ShapeOf(const api::JobSubmitRequestItem& job);

}  // namespace armada
