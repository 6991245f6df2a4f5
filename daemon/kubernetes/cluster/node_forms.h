#pragma once

// Kubernetes' nodes and pods in the scheduler's terms.

#include <cstdint>
#include <map>
#include <string>

#include "daemon/kubernetes/cluster/node_tracker.h"

namespace armada {

// What Kubernetes sets aside for a pod, in ParseAmount's units, its one place among `pods`
// included. Unlike PodRequests, it takes any pod.
std::map<std::string, std::int64_t> LoadOf(const k8s::Pod& pod);

// Without `foreign`. Equal nodes give equal bytes.
::armadad::log::v1::Node DescribeNode(const k8s::Node& node, const NodeTrackerOptions& options);

// "host:port", or empty.
std::string KubeletAddress(const k8s::Node& node);

}  // namespace armada
