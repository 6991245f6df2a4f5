#pragma once

// The rules for a pod's requests and limits, which ValidateJob and ApplyDefaults include.

#include <optional>

#include "core/spec/job_spec.h"

namespace armada {

// Covers every quantity in the pod. The problem's field is a path from the pod.
std::optional<Problem> ValidateResources(const k8s::PodSpec& pod, Strictness strictness);

void ApplyResourceDefaults(k8s::PodSpec& pod);

// Multiplies every memory request and limit of a valid pod, for a retry.
void GrowMemory(double factor, k8s::PodSpec& pod);

}  // namespace armada
