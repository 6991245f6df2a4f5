#pragma once

// Copies the logs of pods to the control plane.

#include <functional>
#include <memory>

#include "core/base/ids.h"
#include "daemon/kubernetes/api/client.h"
#include "daemon/link/runtime.h"

namespace armada {

// Thread-safe, and no call blocks. A callback comes on one of its own threads, never from within
// the call, and not after the destructor has returned. Forget may drop it.
//
// `pod` is the latest that is known of the run's pod. Only its metadata, its containers' names and
// its status are read.
class PodLogs {
 public:
  using Logs = ::armadad::v1::Outcome::Logs;

  PodLogs(KubeClient& client, Uplink& uplink);
  ~PodLogs();

  // For each order to FOLLOW. Pass an empty pod if there is none yet.
  void Follow(Id run, const k8s::Pod& pod);
  void Unfollow(Id run);
  // For each change of a pod. What a pod writes in its first seconds is read then. The logs
  // of a running pod that somebody deletes are read as they come, since they go with it.
  void Update(Id run, const k8s::Pod& pod);

  // Before deleting a pod that may still run. Its logs are read from now on, and `ready` is called
  // when that has had a moment to begin, whatever the state of the control plane.
  void Preserve(Id run, const k8s::Pod& pod, std::function<void()> ready);

  // Once the pod has ended or is gone. Puts all that has not been put, then calls `done` with the
  // value for Outcome.logs. It waits out an outage of the control plane, and for a minute one of
  // the API server. No request is made for a container that never ran on a kubelet.
  void Finish(Id run, const k8s::Pod& pod, std::function<void(Logs)> done);

  // Drops all that is kept for the run.
  void Forget(Id run);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace armada
