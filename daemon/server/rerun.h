#pragma once

// Which jobs a rerun takes in, and the submission that supersedes them.

#include "core/api/proto/armadad/control.pb.h"
#include "core/engine/admission.h"
#include "daemon/server/backend.h"

namespace armada {

// Adds to `submission` a job for each that `request` selects, for the rest of their gangs, and for
// each that was skipped and comes after one of those. A new job has the spec, submitter, context
// and place in an array of the old, and comes after the last reruns of its parents. Its route is
// chosen anew.
//
// A caller on the network reruns only what they submitted there. Hold kHistoryClaim until the
// submission is stored.
Status PlanRerun(const Backend& backend, ViewReader& views, const Caller& caller,
                 const v1::RerunJobsRequest& request, Submission& submission);

}  // namespace armada
