#pragma once

// From the names and ids that a submit's jobs come after, to the engine's holds.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/engine/admission.h"
#include "core/spec/dependencies.h"
#include "daemon/views/view_reader.h"

namespace armada {

struct JobProblem {
  std::size_t job = 0;  // In the order added; an array is one.
  Problem problem;
};

// A job of a submit, or a whole array.
struct HoldSubject {
  const std::string& queue;
  const std::string& job_set;
  const std::string& name;
  const std::vector<Dependency>& dependencies;
  std::uint32_t max_running = 0;
  JobNumber first = 0;  // From kOwnJobs.
  std::uint64_t count = 0;
  std::optional<Id> duplicate_of;  // Then it has no jobs of its own.
};

// A name stands for the other jobs of the submit that have it in the same job set or, if there are
// none, for all earlier ones there. A job that was rerun stands for its last rerun. An id of
// another queue is unknown unless `any_queue`. Returns the first unknown parent or cycle, if there
// is one.
StatusOr<std::optional<JobProblem>> PlanHolds(ViewReader& views,
                                              std::span<const HoldSubject> subjects, bool any_queue,
                                              std::vector<logv1::JobsHeld>& holds);

// `own` are ranges of the submit's jobs, as first and count. Both lists may have repeats.
using OwnRanges = std::vector<std::pair<JobNumber, std::uint64_t>>;
Condition MakeCondition(v1::Rule rule, std::vector<JobEnd> earlier, OwnRanges own);

inline JobEnd EndOf(const JobLinkRow& job) { return {job.number, job.id, job.state, job.skip}; }

void AddBlock(JobNumber first, std::uint64_t count, std::uint32_t limit, logv1::JobsHeld& hold);

// How often to read the history again for a submit whose holds the engine finds stale, and the
// error after that.
inline constexpr int kTriesWithStaleHolds = 10;
Status StaleHoldsError();

}  // namespace armada
