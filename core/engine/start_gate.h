#pragma once

#include <optional>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "core/jobdb/job_db.h"

namespace armada {

// Keeps leased runs from starting while preempted ones still hold their room. A gang starts when
// all of its members can. Nothing here is stored: after a restart, every lease that its executor
// does not know is added again.
class StartGate {
 public:
  void Add(JobNumber job) { arrivals_.push_back(job); }
  void OnRunEnded(JobNumber job, NodeId node);

  // The jobs that may start now, each once.
  std::vector<JobNumber> Admit(const JobDb& db, std::span<const Resources> foreign);

  // Whether Admit has kept the job back, so that it certainly has not started.
  bool Holds(JobNumber job) const { return held_.contains(job); }

 private:
  std::vector<JobNumber> arrivals_;
  absl::flat_hash_set<JobNumber> held_;
  absl::flat_hash_map<NodeId, std::vector<JobNumber>> behind_;  // May name jobs no longer held.
  std::vector<NodeId> changed_;
};

}  // namespace armada
