#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/jobdb/job_db.h"
#include "core/scheduler/policy.h"

namespace armada {

// Sets the category and subcategory of a run that failed or was preempted.
void Categorize(const RetrySettings& settings, v1::Outcome& outcome);

// Whether the configuration or the log has a policy of this name.
bool HasRetryPolicy(const RetrySettings& settings, const JobDb& db, const std::string& name);

// All such names, in order.
std::vector<std::string> RetryPolicyNames(const RetrySettings& settings, const JobDb& db);

// Of each policy that is in use and does not exist, and each that the configuration hides.
std::vector<std::string> RetryPolicyWarnings(const RetrySettings& settings, const JobDb& db);

// The policy for a queue's jobs. One of the configuration hides one of the log.
std::optional<RetryPolicy> PolicyOf(const RetrySettings& settings, const JobDb& db,
                                    const Queue& queue);

struct Retry {
  logv1::Shape shape;
  bool changed = false;  // It requests more, or may use fewer nodes.
};

// In place of the node of a run that was on a remote.
inline constexpr NodeId kNoNode = ~NodeId{0};

// The next attempt of a job that is in no gang, if it is to have one. `outcome` has its category.
std::optional<Retry> DecideRetry(const RetrySettings& settings,
                                 const std::optional<RetryPolicy>& policy,
                                 const logv1::Shape& shape, NodeId node,
                                 const v1::Outcome& outcome);

// Whether a run that its executor gave back is placed again, which uses none of the job's retries.
std::optional<Retry> DecideReturn(const RetrySettings& settings, const logv1::Shape& shape,
                                  NodeId node, const v1::Outcome& outcome);

}  // namespace armada
