#pragma once

// Whether a job that comes after others may run.

#include <cstdint>

#include "core/api/proto/armadad/log.pb.h"
#include "core/base/ids.h"
#include "core/jobdb/waiting_jobs.h"

namespace armada {

namespace logv1 = ::armadad::log::v1;
namespace v1 = ::armadad::v1;

using Condition = logv1::JobsHeld::Condition;
using JobRanges = google::protobuf::RepeatedPtrField<logv1::JobRange>;

// The jobs must come after those that `ranges` has.
void AppendJobs(JobNumber first, std::uint64_t count, JobRanges& ranges);

struct JobEnd {
  JobNumber job = 0;
  Id id;
  api::JobState state = api::SUCCEEDED;
  v1::Skip skip = v1::SKIP_UNSPECIFIED;
};

// Counts a pending parent as ended.
void CountEnd(const JobEnd& end, Condition& condition);

struct HoldVerdict {
  bool decided = false;
  v1::Skip skip = v1::SKIP_UNSPECIFIED;  // Unspecified if the jobs may run.
  const Condition* ground = nullptr;     // The one that is not met, or not yet.
};

// A failure that rules the jobs out decides at once. All else waits for every parent's end.
HoldVerdict Judge(const logv1::JobsHeld& hold);

}  // namespace armada
