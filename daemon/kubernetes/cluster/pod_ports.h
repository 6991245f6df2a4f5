#pragma once

#include "daemon/kubernetes/api/client.h"
#include "daemon/link/port_calls.h"

namespace armada {

// How a call reaches the pod as it is now. From inside the cluster that is by its address, so that
// a NetworkPolicy can name the executor. From outside it is through the API server.
PortCaller::Way WayToPod(KubeClient& client, const k8s::Pod& pod, bool in_cluster);

// For a run of which nothing is left.
linkv1::PortAnswer AnswerGone(const linkv1::PortCall& call, const std::stop_token& stop);

}  // namespace armada
