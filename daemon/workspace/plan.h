#pragma once

#include <string>

#include "core/spec/job_spec.h"
#include "core/spec/workspace.h"
#include "daemon/blobs/blob_store.h"
#include "daemon/supervisor/supervisor.pb.h"

namespace armada {

namespace supervisor = ::armadad::supervisor::v1;

struct WorkspaceFacts {
  std::string log_key;  // Of any of the run's logs.
  std::string outputs_key;
  std::string owner;
  bool from_network = false;
  // For a run that needs a folder and has none yet: scratch/RUN in the state folder.
  std::string scratch;
};

// Adds the steps that the job's checkout and outputs need, if any, to a plan that has its account
// and scratch folder. With a checkout, `context` is moved into it.
Status PlanWorkspace(const api::JobSubmitRequestItem& job, const WorkspaceFacts& facts,
                     BlobStore& blobs, ::armadad::v1::SubmitterContext& context,
                     supervisor::PodSpec& plan);

// Its parts, for one who runs a step itself. The first leaves the shelf and the folder to be set.
void DescribeCheckout(const k8s::PodSpec& pod, const JobSource& source,
                      supervisor::Step::Checkout& checkout);
Status PlanProcess(const supervisor::Step& step, const std::string& home, const std::string& log,
                   supervisor::ContainerSpec& process);

}  // namespace armada
