#pragma once

#include <string>
#include <vector>

#include "core/engine/messages.h"
#include "daemon/blobs/blob_store.h"
#include "daemon/executor/process_runtime.h"
#include "daemon/supervisor/supervisor.pb.h"
#include "daemon/views/view_reader.h"

namespace armada {

namespace supervisor = ::armadad::supervisor::v1;

// Works out the processes of the run that `order` starts. A job without a submitter's context gets
// a folder of its own under `scratch_root`. The views must hold the job's submit. `gpus` are the
// ids of the machine's. kInvalidArgument or kPermissionDenied if this job cannot be run, though
// others can.
StatusOr<supervisor::PodSpec> PlanPod(const Order& order, ViewReader& views, BlobStore& blobs,
                                      const std::string& scratch_root,
                                      const ProcessRuntimeOptions& runtime,
                                      const std::vector<std::string>& gpus);

}  // namespace armada
