#pragma once

// Nodes and leases, between our forms and those of Armada's executors.

#include "core/api/proto/armada/executor_api.pb.h"
#include "daemon/executorapi/executor_api.h"
#include "daemon/kubernetes/objects/job_objects.h"

namespace armada {

// An executor reports only the labels that it is told to track, so a node that has no
// `node_id_label` is taken to have its name there.
StatusOr<logv1::NodesDeclared> ReadNodes(const executorapi::LeaseRequest& request,
                                         const ExecutorApiOptions& options);

StatusOr<executorapi::JobRunLease> ToLease(const RunToPlace& run,
                                           const ExecutorApiOptions& options);

}  // namespace armada
