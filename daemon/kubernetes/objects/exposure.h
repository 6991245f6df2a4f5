#pragma once

// A job's services and ingresses, as Armada lays them out.

#include "daemon/kubernetes/objects/job_objects.h"

namespace armada {

// `common` has the namespace, labels and annotations that each gets. The pod's metadata is set.
void AddServicesAndIngresses(const api::JobSubmitRequestItem& job, const ObjectOptions& options,
                             const metav1::ObjectMeta& common, JobObjects& objects);

}  // namespace armada
