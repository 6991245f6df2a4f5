#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace armada {

// Rights over the whole server. Rights over one queue are part of that queue.
enum class Permission : std::uint8_t {
  kSubmitAnyJobs,
  kCancelAnyJobs,
  kPreemptAnyJobs,
  kReprioritizeAnyJobs,
  kWatchAllEvents,
  kCreateQueue,
  kDeleteQueue,
  kCordonQueue,
  kCordonNodes,
  kExecuteJobs,
  kUpdateExecutorSettings,
  kCreateRetryPolicy,
  kUpdateRetryPolicy,
  kDeleteRetryPolicy,
};

// Armada's names for them, in the same order.
inline constexpr auto kPermissionNames = std::to_array<std::string_view>(
    {"submit_any_jobs", "cancel_any_jobs", "preempt_any_jobs", "reprioritize_any_jobs",
     "watch_all_events", "create_queue", "delete_queue", "cordon_queue", "cordon_nodes",
     "execute_jobs", "update_executor_settings", "create_retry_policy", "update_retry_policy",
     "delete_retry_policy"});

constexpr std::string_view NameOf(Permission permission) {
  return kPermissionNames[static_cast<std::size_t>(permission)];
}

using Permissions = std::bitset<kPermissionNames.size()>;

inline constexpr std::string_view kAnonymousUser = "anonymous";
inline constexpr std::string_view kEveryoneGroup = "everyone";

// Who has been shown to be calling.
struct Principal {
  std::string user;                 // Printable UTF-8, and never empty.
  std::vector<std::string> groups;  // With kEveryoneGroup.
  Permissions permissions;
  // Where a join token confines it to one executor's name, or one pool.
  std::string only_executor;
  std::string only_pool;

  bool Has(Permission permission) const {
    return permissions[static_cast<std::size_t>(permission)];
  }
};

}  // namespace armada
