#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/api/proto/armadad/log.pb.h"
#include "core/base/ids.h"
#include "daemon/blobs/blob_store.h"
#include "daemon/executor/process_runtime.h"
#include "daemon/supervisor/supervisor.pb.h"

namespace armada {

namespace supervisor = ::armadad::supervisor::v1;

// All that is needed to start a run.
struct PodOrder {
  Id run;
  std::uint64_t job = 0;
  Id job_id;
  std::string queue;
  std::string job_set;
  std::string owner;
  bool from_network = false;
  std::optional<std::uint32_t> array_index;
  std::string array_item;
  double memory_growth = 1;
  // The blobs that it writes.
  std::function<std::string(std::size_t container, bool standard_error)> log_key;
  std::string outputs_key;

  api::JobSubmitRequestItem spec;
  ::armadad::v1::SubmitterContext context;  // It may have no folder.
  ::armadad::log::v1::Node node;
};

// Works out the processes of the run. A job without a submitter's context gets a folder of its own
// under `scratch_root`. `gpus` are the ids of the machine's. kInvalidArgument or kPermissionDenied
// if this job cannot be run, though others can.
StatusOr<supervisor::PodSpec> PlanPod(PodOrder order, BlobStore& blobs,
                                      const std::string& scratch_root,
                                      const ProcessRuntimeOptions& runtime,
                                      const std::vector<std::string>& gpus);

}  // namespace armada
