#pragma once

#include "core/api/proto/armadad/log.pb.h"
#include "core/spec/job_spec.h"

namespace armada {

// What the scheduler needs of a valid, defaulted pod.
::armadad::log::v1::Shape ShapeOf(const k8s::PodSpec& pod);

}  // namespace armada
