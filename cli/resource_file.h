#pragma once

// Files of queues and retry policies, as `create -f` reads them and `get` prints them.

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "core/api/proto/armada/queue.pb.h"
#include "core/api/proto/armada/retry_policy.pb.h"
#include "core/base/status.h"

namespace armada {

inline constexpr std::size_t kMaxResourceFileBytes = std::size_t{16} << 20U;

struct Definitions {
  std::vector<api::RetryPolicy> policies;
  std::vector<api::Queue> queues;
  std::vector<std::string> warnings;
};

// Reads and checks every document of a file, or of standard input for "-". There is at least one.
// Errors are kInvalidArgument. A key that a retry policy lacks is one, since a lost retryLimit
// would mean no retries; a key that a queue lacks gets a warning.
StatusOr<Definitions> ReadResources(const std::string& path);

// Turns the owners into a first permission, as Armada's armadactl does. The server then adds
// whoever creates the queue.
void GrantOwners(api::Queue& queue);

// Each begins with apiVersion and kind.
std::string QueueText(const api::Queue& queue);
std::string QueuesText(std::span<const api::Queue> queues);
std::string PolicyText(const api::RetryPolicy& policy);
std::string PoliciesText(const api::RetryPolicyList& policies);

}  // namespace armada
