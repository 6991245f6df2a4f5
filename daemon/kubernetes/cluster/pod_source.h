#pragma once

// Gives a git job its checkout inside its pod. The executor makes the checkout, and writes it to
// the standard input of a first init container, which unpacks it into a volume that all the others
// start in. So the image needs no git, and the pod no credentials and no network.

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/base/ids.h"
#include "core/spec/job_spec.h"
#include "daemon/kubernetes/api/client.h"
#include "daemon/link/runtime.h"

namespace armada {

// That init container. It is not one of the job's: leave it out of an outcome's containers.
inline constexpr std::string_view kSourceContainer = "armada-source";

// Adds the init container and the volume to the pod of a job that has a source, and notes on the
// pod what it is to get. Does nothing to any other. `image` needs sh, head, tar and gzip; if it is
// empty, the image of the job's first container is used. A failure is the job's fault.
Status AddSource(const api::JobSubmitRequestItem& job, const linkv1::Assignment& assignment,
                 const std::string& image, k8s::Pod& pod);

// Whether AddSource has added them.
bool HasSource(const k8s::Pod& pod);

// Whether the pod failed only because its source stopped coming, as when the executor is killed.
// None of the job's containers has started, and the node is not at fault: return the lease.
bool SourceWasCutOff(const k8s::Pod& pod);

// Thread-safe, and no call blocks.
class PodSources {
 public:
  // Called on one of its own threads when a pod will never get its source, and so waits for ever.
  // The run has failed to start, for this reason.
  using Failed = std::function<void(Id run, Status why)>;

  // `folder` is its own, for checkouts on their way. It is made when needed, and emptied.
  PodSources(KubeClient& client, Uplink& uplink, std::string folder, Failed failed);
  ~PodSources();

  // For each change of a pod, adopted ones too, with its annotations and status. It does nothing
  // unless the pod waits for its source, and is not being sent it.
  void Update(Id run, const k8s::Pod& pod);
  // When the run is stopped or has ended. Safe for any run.
  void Forget(Id run);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace armada
