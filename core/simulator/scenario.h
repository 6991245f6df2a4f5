#pragma once

// What a simulation is given. docs/simulator.md has the files' keys and these limits.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/time.h"
#include "core/scheduler/policy.h"

namespace armada {

// Every simulated node has this label, with the name of its cluster.
inline constexpr std::string_view kClusterLabel = "armadaproject.io/clusterName";

inline constexpr std::size_t kMaxScenarioFileBytes = std::size_t{64} << 20U;
inline constexpr std::int64_t kMaxSimulatedNodes = 100'000;
inline constexpr std::int64_t kMaxSimulatedPools = 100;
inline constexpr std::int64_t kMaxSimulatedQueues = 10'000;
inline constexpr std::int64_t kMaxSimulatedJobs = 20'000'000;
inline constexpr std::int64_t kMaxBatches = 1'000'000;
inline constexpr std::int64_t kMaxDependencies = 10'000'000;
inline constexpr Duration kMaxSimulatedTime = std::chrono::hours(100 * 365 * 24);

// A fixed time, and an exponentially distributed one on top.
struct Distribution {
  Duration minimum{};
  Duration tail_mean{};
};

struct Clusters {
  std::vector<logv1::Node> nodes;
  Distribution resubmit_delay;  // From a preemption until the job is submitted again.
  Distribution pending_delay;   // From a placement until the job's work begins.
};

struct Workload {
  struct Queue {
    std::string name;
    double weight = 1;
  };

  struct Template {
    std::string origin;  // "<file>:<line>: <field>", to begin a message with.
    std::uint32_t queue = 0;
    std::int64_t jobs = 0;
    std::uint32_t priority = 0;
    logv1::Shape shape;
    std::optional<logv1::Gang> gang;
    Distribution runtime;
  };

  // One submit of a template's jobs. A template that repeats has several.
  struct Batch {
    std::uint32_t job_template = 0;
    Duration delay{};  // From the end of its last dependency, or from the start if it has none.
    std::vector<std::uint32_t> dependents;  // These form no cycle.
    std::uint32_t dependencies = 0;         // How often it is listed as a dependent.
  };

  std::int64_t seed = 0;
  std::vector<Queue> queues;
  std::vector<Template> templates;
  std::vector<Batch> batches;
};

struct Scenario {
  Clusters clusters;
  Workload workload;
  Policy policy;
  Duration cycle = std::chrono::seconds(10);
  std::optional<Duration> until;
};

}  // namespace armada
