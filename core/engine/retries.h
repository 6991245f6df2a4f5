#pragma once

#include <optional>

#include "core/jobdb/records.h"
#include "core/scheduler/policy.h"

namespace armada {

// Sets the category and subcategory of a run that failed or was preempted.
void Categorize(const RetrySettings& settings, v1::Outcome& outcome);

struct Retry {
  logv1::Shape shape;
  bool changed = false;  // It requests more, or may use fewer nodes.
};

// The next attempt of a job that is in no gang, if it is to have one. `outcome` has its category.
std::optional<Retry> DecideRetry(const RetrySettings& settings, const logv1::QueueUpserted& queue,
                                 const logv1::Shape& shape, NodeId node,
                                 const v1::Outcome& outcome);

}  // namespace armada
