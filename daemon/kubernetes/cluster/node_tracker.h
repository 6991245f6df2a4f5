#pragma once

// A cluster's nodes as the control plane is told of them, with the load of other people's pods.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/kubernetes/api/client.h"
#include "daemon/link/runtime.h"

namespace armada {

struct NodeTrackerOptions {
  // A label selector for the pods that are not ours, such as "armadactl/executor!=east".
  std::string foreign_pods;
  std::string node_selector;     // A label selector. Empty for all nodes.
  std::string pool = "default";  // Of a node without `pool_label`.
  std::string pool_label = "armadaproject.io/pool";
  std::vector<std::string> ignored_taints;  // Keys that the scheduler is not told of.
  // Changes are gathered, so that `changed` is called no more often than this.
  Duration interval = std::chrono::milliseconds(500);
};

// Thread-safe. A node's key and name are both its name in Kubernetes.
class NodeTracker {
 public:
  // `changed` gets all the nodes, on the tracker's thread: first when nodes and pods have both been
  // listed, then whenever the answer differs.
  NodeTracker(KubeClient& client, NodeTrackerOptions options,
              std::function<void(linkv1::Nodes)> changed);
  ~NodeTracker();

  // Its label kubernetes.io/hostname, which is empty if it has none. Nothing if there is no node.
  std::optional<std::string> HostnameOf(const std::string& node) const;
  // "host:port", or empty.
  std::string KubeletOf(const std::string& node) const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace armada
