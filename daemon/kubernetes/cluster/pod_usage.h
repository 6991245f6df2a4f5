#pragma once

// Measures what running pods use, and reports it as RunDetail.usage.

#include <cstdint>
#include <memory>
#include <string>

#include "core/base/ids.h"
#include "daemon/kubernetes/api/client.h"
#include "daemon/kubernetes/cluster/node_tracker.h"
#include "daemon/link/runtime.h"

namespace armada {

struct PodUsageOptions {
  enum class Source : std::uint8_t { kNone, kMetricsApi, kKubelet };

  Source source = Source::kMetricsApi;
  std::string own_pods;  // A label selector, such as "armadactl/executor=east".
  Duration sample_interval = std::chrono::seconds(15);
  Duration report_interval = std::chrono::minutes(5);
};

// Thread-safe, and no call blocks. A source that is missing or refuses gets one warning.
class PodUsage {
 public:
  PodUsage(KubeClient& client, const NodeTracker& nodes, Uplink& uplink, PodUsageOptions options);
  ~PodUsage();

  // When the pod is running. Safe to repeat.
  void Track(Id run, const k8s::Pod& pod);
  // Nothing is reported of the run once this returns. `outcome`, if given, gets the peak of memory
  // and the processor time that were seen. Safe for a run that is not tracked.
  void Untrack(Id run, ::armadad::v1::Outcome* outcome = nullptr);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace armada
