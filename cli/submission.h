#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/client/client.h"
#include "core/base/ids.h"
#include "core/spec/job_spec.h"

namespace armada {

struct SubmitPlan {
  std::vector<api::JobSubmitRequest> requests;  // Valid.
  std::string array_items;                      // More of them, for the first job.
  bool dry_run = false;
  // The caller will follow the jobs, which a server with only Armada's API does not allow.
  bool follows = false;
  // Words a problem that the server finds with the job at an index.
  std::function<std::string(std::size_t, const Problem&)> describe;
};

struct Submitted {
  struct Job {
    std::string id;  // Empty for a new job in a dry run.
    bool duplicate = false;
    std::size_t request = 0;
  };

  std::string submit_id;
  std::vector<Job> jobs;  // With arrays written out.
};

// Names one submit or rerun, so that it can be sent again.
Id NewSubmitId();

// Queues all of the jobs or none, exactly once however often the connection drops, and shows the
// server's warnings. Only the local daemon is told our folder and environment. A server with only
// Armada's API gets the jobs in batches. The plan may lose its jobs.
StatusOr<Submitted> SendJobs(Client& client, SubmitPlan& plan);

}  // namespace armada
