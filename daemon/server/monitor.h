#pragma once

// armadad.v1.Monitor

#include "daemon/server/backend.h"

namespace armada {

void AddMonitorHoldUps(Router& router, const Backend& backend);
void AddMonitorJobs(Router& router, const Backend& backend);
void AddMonitorOverview(Router& router, const Backend& backend);

// The jobs that hold resources: of one job set, or of all if the names are empty. There are only as
// many as the nodes have room for, however many wait.
inline StatusOr<std::vector<JobNumber>> RunningJobs(ViewReader& views,
                                                    const std::string& queue = "",
                                                    const std::string& job_set = "") {
  return views.SelectJobs({queue, job_set, {api::LEASED, api::PENDING, api::RUNNING}});
}

}  // namespace armada
