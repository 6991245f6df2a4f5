#pragma once

// How a run ended, from the last that is known of its pod.

#include <cstdint>
#include <optional>

#include "daemon/kubernetes/runtime/halt.h"
#include "daemon/kubernetes/runtime/pod_status.h"

namespace armada {

// What the pod itself may no longer show.
struct PodHistory {
  std::optional<Halt> halt;
  bool started = false;       // A main container was seen to.
  bool deleted = false;       // Before it had ended, by the executor or by another.
  std::uint32_t attempt = 0;  // 0 if it is not known.
};

// `pod` has ended or is gone, and is empty if it was never made. The time and the logs are not set.
// The lease is given back only if it is known that no main container has started.
v1::Outcome OutcomeOf(const k8s::Pod& pod, const PodHistory& history);

}  // namespace armada
