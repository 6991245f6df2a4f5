#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/scheduler/scheduler.h"

namespace armada {

// A submit's own jobs have no numbers yet. It names the first as this, the second as one more...
inline constexpr JobNumber kOwnJobs = JobNumber{1} << 62U;

// Valid, de-duplicated jobs. The engine fills in their numbers, ids and gang numbers.
struct Submission {
  logv1::SubmitOpened opening;
  // Without cycles, and counted as the history stood a moment ago.
  std::vector<logv1::JobsHeld> holds;
  std::vector<logv1::JobsSubmitted> groups;
};

struct Admission {
  struct Rejection {
    std::vector<JobNumber> jobs;  // A gang's may include jobs of earlier submits.
    std::string reason;
    bool about_gang = false;
    bool unknown_class = false;  // The request itself is at fault, and should be refused whole.
  };

  JobNumber first_job = 0;
  std::vector<Rejection> rejections;  // Jobs that could never run.
  std::vector<std::string> warnings;
  bool stale = false;  // That moment is too long ago: read the history again.
};

// Numbers the jobs as the next in `db`, gives them their class's priority, sorts them into gangs
// and judges whether they could run. A job that names no class gets the default one.
Admission Admit(const JobDb& db, Scheduler& scheduler, Submission& submission);

// The queued jobs that could never run on the nodes that there are now.
std::vector<Admission::Rejection> Readmit(const JobDb& db, Scheduler& scheduler);

}  // namespace armada
