#pragma once

// What makes one job valid, its defaults, and the facts that others read from it.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/api/proto/armada/submit.pb.h"

namespace armada {

namespace k8s = ::k8s::io::api::core::v1;

// What is wrong with a job.
struct Problem {
  // A path from the job, with a job file's names: "podSpec.containers[0].resources.limits.cpu".
  std::string field;
  // The cause and the fix.
  std::string message;
};

enum class Strictness : std::uint8_t {
  kLenient,  // Also accept what is harmless.
  kStrict,   // Refuse what Armada's default server would.
};

// The first problem of a job as it was written, before defaults.
std::optional<Problem> ValidateJob(const api::JobSubmitRequestItem& job, Strictness strictness);

// `field` is "queue" or "jobSetId".
std::optional<Problem> ValidateQueueName(std::string_view name);
std::optional<Problem> ValidateJobSetId(std::string_view id);

// Completes a valid job. The result is valid, has its pod in `pod_spec`, and is not changed by a
// second call. No limit or deadline is added, so those that remain are ones the user wrote.
// Nor is a priority class: each server has its own default.
void ApplyDefaults(api::JobSubmitRequestItem& job);

// Rewrites a defaulted job for a server that insists on equal requests and limits.
void MirrorRequestsAndLimits(api::JobSubmitRequestItem& job);

// The pod of a valid job, whichever of its two fields holds it.
const k8s::PodSpec& PodOf(const api::JobSubmitRequestItem& job);

bool IsSidecar(const k8s::Container& init_container);

// The most that a valid, defaulted pod needs at once, by resource, in ParseAmount's units.
// Zero amounts are left out.
std::map<std::string, std::int64_t> PodRequests(const k8s::PodSpec& pod);

// Clamped to 0..2^32-1 and rounded half up. NaN is 0.
std::uint32_t NormalizePriority(double priority);

// In a label's or annotation's value, {JobId} becomes the id and {{JobId}} the word JobId.
std::string ExpandJobId(std::string_view value, std::string_view job_id);

void Annotate(std::string_view key, std::string value, api::JobSubmitRequestItem& job);

}  // namespace armada
