#pragma once

#include <functional>
#include <optional>
#include <string>

#include <absl/container/flat_hash_map.h>

#include "daemon/kubernetes/api/client.h"
#include "daemon/kubernetes/runtime/kubernetes_settings.h"
#include "daemon/kubernetes/runtime/task_loop.h"
#include "daemon/kubernetes/runtime/turnstile.h"

namespace armada {

using Instant = TaskLoop::Clock::time_point;

// What all runs share. It and they are used on the thread of `loop` alone.
struct RunContext {
  const KubernetesSettings& settings;
  std::string owner;  // The value of kOwnerLabel.
  KubeClient& client;
  TaskLoop& loop;
  // Has a run look at what there is to do. Nothing happens if it is no more.
  std::function<void(Id)> advance;

  Turnstile creates;
  absl::flat_hash_map<std::string, logv1::Node> nodes;  // By key.
  // Whether what is known of the pods is up to date, and since when that has been so or not.
  bool in_touch = true;
  Instant since = TaskLoop::Clock::now();
};

}  // namespace armada
