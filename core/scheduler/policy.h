#pragma once

// What a site can choose about scheduling. docs/scheduling.md gives the rules and the keys.

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/api/proto/armadad/log.pb.h"
#include "core/base/time.h"

namespace armada {

namespace logv1 = ::armadad::log::v1;
namespace v1 = ::armadad::v1;

// Every node has this label, with the name of its pool.
inline constexpr std::string_view kPoolLabel = "armadaproject.io/pool";
// Every node has it, so that a gang can keep to one machine or cluster.
inline constexpr std::string_view kExecutorLabel = "armadactl/executor";

inline constexpr std::array kUsualResources = {"cpu", "memory", "ephemeral-storage",
                                               "nvidia.com/gpu", "pods"};

// Fractions of a pool, by resource.
using Fractions = std::map<std::string, double>;

struct PriorityClass {
  // Nodes that the class may use as a guest.
  struct Away {
    std::int32_t priority = 0;
    std::vector<logv1::Toleration> tolerations;
  };

  std::int32_t priority = 1000;  // Higher goes first.
  bool preemptible = false;
  Fractions limit_per_queue;
  std::map<std::string, Fractions> limit_per_queue_by_pool;
  std::vector<Away> away;
};

struct PoolPolicy {
  std::string name;
  std::vector<std::string> away_pools;
  std::optional<double> protected_fraction;
  std::optional<Fractions> most_per_round;
};

// A token bucket, which starts full. Each job that is placed takes a token.
struct RateLimit {
  double per_second = std::numeric_limits<double>::infinity();
  double burst = std::numeric_limits<double>::infinity();
};

struct ReservationPolicy {
  bool enabled = true;
  Duration after = std::chrono::minutes(1);  // How long a job is passed over before it gets one.
  Duration hold = std::chrono::minutes(10);  // The first wait for jobs that have no time limit.
};

struct SetAsidePolicy {
  bool enabled = true;
  std::uint32_t failures = 8;  // In a row.
  Duration period = std::chrono::minutes(10);
  double most_nodes = 0.25;  // The fraction of those online that may be set aside at once.
};

struct RetryPolicy {
  struct Rule {
    bool retry = false;
    std::string category;
    std::string subcategory;  // Empty for any.
    bool avoid_same_node = false;
    double memory_factor = 1;
    std::int64_t memory_added = 0;
  };

  std::uint32_t limit = 0;
  bool retry_by_default = false;
  std::vector<Rule> rules;
};

// Gives a failure its category. It applies if all that it states holds.
struct CategoryRule {
  std::string category;
  std::string subcategory;
  std::string container;  // Empty for any.
  std::vector<std::int32_t> exit_codes;
  bool other_exit_codes = false;  // The code must be none of them, and not 0.
  std::vector<v1::Cause> causes;
  std::function<bool(std::string_view)> message;
};

struct RetrySettings {
  static constexpr std::uint32_t kMostByPolicy = 5;

  bool policies_enabled = true;
  // Bounds every job's retries. If not set, policies have the bound above and a job's own count
  // stands.
  std::optional<std::uint32_t> most_retries;
  // How often a job is placed again after its pod was tried on a node and could not start.
  std::uint32_t most_returns = 5;
  std::string default_policy;
  std::map<std::string, RetryPolicy> policies;
  std::vector<CategoryRule> categories;  // The first that applies decides.
  std::string default_category = "user_error";
  std::string default_subcategory;
};

struct Policy {
  std::map<std::string, PriorityClass> classes = {{"armada-default", {}},
                                                  {"armada-preemptible", {.preemptible = true}},
                                                  {"armada-resilient", {}}};
  std::string default_class = "armada-default";

  std::vector<std::string> fairness_resources = {"cpu", "memory", "nvidia.com/gpu",
                                                 "ephemeral-storage"};
  // Best fit compares what nodes have free of these, in this order.
  std::vector<std::string> packing_resources = {"nvidia.com/gpu", "cpu", "memory",
                                                "ephemeral-storage"};
  bool respect_pod_limits = true;
  double protected_fraction = 1;

  std::vector<PoolPolicy> pools;  // Scheduled in this order; any others follow, by name.
  // By resource, then by pool.
  std::map<std::string, std::map<std::string, std::int64_t>> floating;

  RateLimit rate;
  RateLimit rate_per_queue;
  Fractions most_per_round;
  std::size_t placements_per_round = 10'000;  // Bounds how long commands wait for the engine.

  ReservationPolicy reservation;
  RetrySettings retries;
  SetAsidePolicy set_aside;
};

}  // namespace armada
