#pragma once

// How a job runs, and what that asks of a node.

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/spec/job_spec.h"

namespace armada {

enum class JobRuntime : std::uint8_t {
  kProcess,
  kContainer,  // In its images, on a machine or in Kubernetes.
  kKubernetes,
};

// A value of the annotation armadactl/runtime.
std::optional<JobRuntime> ParseRuntime(std::string_view name);

// Of a valid job. One that was queued with none runs as host processes.
std::optional<JobRuntime> StatedRuntime(const api::JobSubmitRequestItem& job);
void SetRuntime(JobRuntime runtime, api::JobSubmitRequestItem& job);

// The set of armadad.v1.Ability that a job needs, given its spec as it was queued.
std::uint32_t NeedsOf(const api::JobSubmitRequestItem& job, bool from_network);

}  // namespace armada
