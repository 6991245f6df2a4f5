#pragma once

// The names, labels and annotations by which a job's objects are found in a cluster. All but those
// under armadactl/ are Armada's, so tools written for it find them too.

#include <string>
#include <string_view>

#include "core/base/ids.h"

namespace armada {

namespace object_label {

// On pods, services and ingresses:
inline constexpr std::string_view kJobId = "armada_job_id";      // A ULID.
inline constexpr std::string_view kRunId = "armada_job_run_id";  // A UUID.
inline constexpr std::string_view kQueue = "armada_queue_id";    // Through LabelValue.
inline constexpr std::string_view kPodNumber = "armada_pod_number";
inline constexpr std::string_view kExecutor = "armadactl/executor";  // Through LabelValue.
// On pods alone:
inline constexpr std::string_view kPodCount = "armada_pod_count";
inline constexpr std::string_view kPreemptible = "armada_preemptible";

}  // namespace object_label

namespace object_annotation {

// On pods, services and ingresses:
inline constexpr std::string_view kJobSet = "armada_jobset_id";
inline constexpr std::string_view kOwner = "armada_owner";
// On pods alone:
inline constexpr std::string_view kPool = "armadaproject.io/pool";
// On pods that have a service:
inline constexpr std::string_view kHasIngress = "has_ingress";
inline constexpr std::string_view kServiceCount = "associated_services_count";
inline constexpr std::string_view kIngressCount = "associated_ingresses_count";

}  // namespace object_annotation

// The same for every run of the job.
std::string PodNameOf(Id job);

// `text` itself if Kubernetes takes it as a label's value. Otherwise what can be kept of it, and a
// hash of the whole, so that different texts still give different values.
std::string LabelValue(std::string_view text);

}  // namespace armada
