#pragma once

// The section `kubernetes` of an executor's configuration.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/time.h"
#include "daemon/kubernetes/cluster/node_tracker.h"
#include "daemon/kubernetes/cluster/pod_usage.h"
#include "daemon/kubernetes/objects/job_objects.h"

namespace armada {

class Setting;

using TextTest = std::function<bool(std::string_view)>;

// When to give up on a pod that has not started. A deadline of zero is none.
struct PendingPodChecks {
  enum class Action : std::uint8_t { kRetry, kFail };

  struct Rule {
    TextTest matches;  // Given an event's message, or the reason why a container waits.
    Duration grace{};
    Action action = Action::kRetry;
    std::string event_type;
  };

  // Each event and each container is judged by the first rule that matches it.
  std::vector<Rule> events;
  std::vector<Rule> containers;
  Duration deadline_for_updates = std::chrono::minutes(5);
  Duration deadline_for_node = std::chrono::minutes(5);
  Duration deadline_for_init_containers = std::chrono::minutes(5);
};

struct KubernetesSettings {
  KubernetesSettings();  // With the default rules and patterns.

  std::string kubeconfig;   // Full paths, parted by colons.
  std::string context;      // Empty for the file's current one.
  bool in_cluster = false;  // Use the service account of the pod that this runs in.
  std::string pool;         // That of a node with no pool label. Empty for "default".
  std::string owner;        // The value of the label armadactl/owner. Empty to derive one.
  std::string folder;       // The runtime's own, for checkouts on their way. It has no key.

  // The runtime fills in what says whose a pod is, the pool, and the binding.
  NodeTrackerOptions nodes;
  PodUsageOptions usage;
  ObjectOptions objects;
  std::optional<Binding> binding;  // Nothing to choose for each pod.
  std::string source_image;

  std::size_t concurrent_creates = 32;
  Duration create_timeout = std::chrono::minutes(5);
  std::vector<TextTest> fatal_refusals;

  PendingPodChecks pending;
  Duration stuck_terminating = std::chrono::seconds(30);
  Duration missing_node = std::chrono::minutes(1);
};

// A relative path in it starts from `folder`.
KubernetesSettings ReadKubernetesSettings(const Setting& setting, const std::string& folder);

}  // namespace armada
