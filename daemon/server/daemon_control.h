#pragma once

#include <functional>

#include "core/api/proto/armadad/control.pb.h"
#include "daemon/server/backend.h"

namespace armada {

struct DaemonHooks {
  // Fills in what the engine does not know.
  std::function<void(v1::DaemonStatus&)> describe;
  // No further job will be leased. If jobs were cancelled, the daemon should see them end.
  std::function<void(bool cancelled_jobs)> stop;
  // Reads the configuration again. An error leaves the old one in force.
  std::function<StatusOr<v1::ReloadReply>()> reload;
  // Only where the log is shared: shows the JobDb that a follower keeps, if there is one at hand.
  std::function<void(absl::FunctionRef<void(const JobDb&)>)> inspect;
};

// Whether any run can be seen to its end now. An executor that is away hears of a cancel when it
// next connects.
bool AwaitsRuns(Engine& engine);
// Likewise, for a job on a remote that answers.
bool AwaitsRemotes(Engine& engine);

// armadad.v1.Daemon
void AddDaemonControl(Router& router, const Backend& backend, const DaemonHooks& hooks);

// Lends the resources of a job for as long as a call from inside it waits for other jobs.
// `lend_gpus` hears of each such wait, and its result is dropped when that ends.
void AddLending(
    Router& router, const Backend& backend,
    std::function<Subscription(Id run, const std::vector<std::uint64_t>& jobs)> lend_gpus);

}  // namespace armada
