#pragma once

// Stands in for daemon/kubernetes/runtime/kubernetes_settings.h, in a build with no such runtime.

#include <string>

#include "core/config/section.h"

namespace armada {

struct KubernetesSettings {
  std::string kubeconfig;
  std::string context;
  bool in_cluster = false;
  std::string pool;
};

inline KubernetesSettings ReadKubernetesSettings(const Setting&, const std::string&) { return {}; }

}  // namespace armada
