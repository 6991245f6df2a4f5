#pragma once

// Finds what a request names, with errors that say what there is instead.

#include <set>
#include <string>
#include <vector>

#include "core/api/proto/armadad/control.pb.h"
#include "daemon/views/view_reader.h"

namespace armada {

// For one query of Armada's API.
Status CheckIdCount(std::size_t count);

StatusOr<JobRow> RequireJob(ViewReader& views, const std::string& id);
StatusOr<QueueRow> RequireQueue(ViewReader& views, const std::string& name);
// `queue` may be empty if only one has the job set.
StatusOr<JobSetRow> RequireJobSet(ViewReader& views, const std::string& queue,
                                  const std::string& name);
// The same, among these sets of that name.
StatusOr<JobSetRow> ChooseJobSet(const std::vector<JobSetRow>& sets, const std::string& queue,
                                 const std::string& name);

// The states of jobs that have not ended.
std::vector<api::JobState> LiveStates();

struct SelectedJobs {
  std::vector<JobNumber> live;   // In order, each once.
  std::vector<JobNumber> ended;  // Likewise. Left empty for a whole job set.
  std::set<JobSetId> job_sets;
};

StatusOr<SelectedJobs> Select(ViewReader& views, const v1::JobSelector& selector);

}  // namespace armada
