#pragma once

// The names that only the configuration or a server knows.

#include <cstdint>
#include <string>
#include <vector>

#include "cli/client/target.h"

namespace armada {

struct Candidate {
  std::string word;
  std::string description;
};

struct NameQuery {
  enum class Kind : std::uint8_t {
    kContexts,
    kQueues,
    kRetryPolicies,
    kExecutors,
    kNodes,
    kPools,
    kNodeLabels,
    kRemotes,
    kJobSets,
    kJobNames,
    kJobs,
    kLiveJobs,
    kEndedJobs,
  };

  Kind kind = Kind::kQueues;
  TargetFlags target;
  // For job sets and jobs, if not empty.
  std::string queue;
  std::string job_set;
  std::string executor;  // Likewise, for nodes and their labels.
};

// Job sets and jobs come newest first. It starts no daemon and no login, and gives nothing if the
// answer is an error or takes over two seconds. A thread may be left behind, so exit soon after.
std::vector<Candidate> FindNames(const NameQuery& query);

}  // namespace armada
