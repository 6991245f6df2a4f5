#pragma once

#include <map>

#include "core/api/proto/armadad/log.pb.h"
#include "daemon/views/job_changes.h"
#include "daemon/views/transitions.h"

namespace armada {

// Finds the transitions in the events of one transaction. For this folder alone.
class TransitionCounter {
 public:
  TransitionCounter(sqlite::Database& db, JobChanges& jobs) : db_(db), jobs_(jobs) {}

  // Before the event is projected.
  Status Count(const armadad::log::v1::Event& event, std::int64_t time_us);

  const Transitions& transitions() const { return transitions_; }

 private:
  Status Add(JobNumber job, Transition transition);
  Status AddAll(const google::protobuf::RepeatedField<JobNumber>& jobs, Transition transition);
  Status AddStart(JobNumber number, std::int64_t time_us);

  sqlite::Database& db_;
  JobChanges& jobs_;
  Transitions transitions_;
  std::map<JobSetId, Transitions::Counts*> counts_of_set_;
  // Of runs that have ended, until the event that says what becomes of their jobs.
  std::map<JobNumber, v1::Cause> causes_;
};

}  // namespace armada
