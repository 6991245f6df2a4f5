#pragma once

// executorapi.ExecutorApi, by which Armada's own executors join. It is an adaptor on ExecutorHub.

#include <string>

namespace armada {

class Router;
struct Backend;

// What those executors leave to their control plane to put in a pod.
struct ExecutorApiOptions {
  std::string node_id_label = "kubernetes.io/hostname";
  std::string priority_class;  // The cluster's, in place of the job's. Empty for none.

  bool operator==(const ExecutorApiOptions&) const = default;
};

void AddExecutorApi(Router& router, const Backend& backend, const ExecutorApiOptions& options);

}  // namespace armada
