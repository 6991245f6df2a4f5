#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "core/engine/engine.h"

namespace armada::faults {

// How often each thing has happened, over all worlds. It shows that they reach what they are for.
using Tally = std::map<std::string, std::int64_t>;

// The number of a job that is lost goes to another, so it takes the id to tell them apart.
using JobIds = std::map<JobNumber, Id>;

// Sees what really happens to the user's jobs, wherever that is, and stops the process at the first
// thing that must not.
class Referee {
 public:
  explicit Referee(Tally& tally) : tally_(tally) {}

  void Count(const char* what) { ++tally_[what]; }

  // What the user is told.
  void OnSubmitAcknowledged(const JobIds& jobs);
  void OnCancelAcknowledged(JobNumber job, bool was_queued_here);

  // What the user's control plane has stored.
  void OnStored(JobNumber job, bool may_be_retried) { jobs_[job].may_be_retried = may_be_retried; }
  void OnEndStored(JobNumber job, api::JobState state);

  // A run takes room and its job's place from OnPlaced, and does the job's work from OnStarted.
  void OnPlaced(Id run, JobNumber job, const std::string& node, int cpus, int node_cpus);
  void OnStarted(Id run);
  void OnGone(Id run, bool succeeded);
  // Such a run never ends by itself, so a cancel that is lost shows.
  bool MustBeStopped(Id run) const { return jobs_.at(live_.at(run).job).cancelled; }

  void CheckNoneIsLost(const JobIds& on_disk) const;
  void CheckAtRest() const;

 private:
  struct Job {
    bool may_be_retried = false;
    bool cancelled = false;
    bool forbidden = false;
    bool placed = false;
    bool started = false;
    bool succeeded = false;
    bool ended = false;
  };
  struct Placed {
    JobNumber job = 0;
    std::string node;
    int cpus = 0;
  };

  Tally& tally_;
  JobIds acknowledged_;
  std::map<JobNumber, Job> jobs_;
  std::set<Id> ever_placed_;
  std::map<Id, Placed> live_;
  std::map<std::string, int> used_cpus_;
};

}  // namespace armada::faults
