#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/api/proto/armada/executor_api.pb.h"
#include "daemon/cluster/hub.h"
#include "daemon/executorapi/executor_api.h"
#include "daemon/server/backend.h"

namespace armada {

// Such an executor keeps its record of runs in its cluster, so it has one epoch for good.
inline constexpr std::string_view kPollerEpoch = "executorapi";

// Stands in for one of Armada's executors at the hub, with one session that spans its polls.
//
// Each poll lists the runs that the executor holds. It drops one only when told to cancel it, and
// does not report that. So an order to stop is answered here, once the run is no longer listed; a
// run that goes missing otherwise begins a new session, in which the engine judges whether it can
// have started. Nothing here needs to survive a restart. Thread-safe.
class Poller {
 public:
  Poller(const Backend& backend, ExecutorApiOptions options)
      : backend_(backend), options_(std::move(options)) {}

  // Serialised LeaseStreamMessages, of which the last is the end marker.
  StatusOr<Replies> Poll(const Caller& caller, const executorapi::LeaseRequest& request);

  // Returns once the log holds them. kAborted: the caller has no session, until its next poll.
  Status Report(const Caller& caller, std::vector<RunReport> reports);

 private:
  struct HeldRun {
    bool has_pod = false;
    bool unwanted = false;  // It is to stop, or has ended.
  };
  using HeldRuns = absl::flat_hash_map<Id, HeldRun>;

  // Makes `held_` what is listed, and tells the hub of the difference.
  Status Reconcile(const Caller& caller, const std::string& executor, HeldRuns listed,
                   logv1::NodesDeclared nodes);
  Status Connect(const Caller& caller, const std::string& executor, const HeldRuns& listed,
                 logv1::NodesDeclared nodes, std::vector<RunReport> ends);
  // Returns the ends of runs that were stopped before the executor had them.
  StatusOr<std::vector<RunReport>> TakeOrders();
  // Adds to `ends` the runs that cannot be leased.
  Status AddLeases(std::size_t most, const logv1::NodesDeclared& nodes, Replies& replies,
                   std::vector<RunReport>& ends);

  const Backend backend_;
  const ExecutorApiOptions options_;

  std::mutex mutex_;  // Held through a poll.
  SessionId session_ = 0;
  HeldRuns held_;              // Those of the last poll: listed in it, or leased by it.
  std::deque<Order> waiting_;  // To start. The executor takes only so many at a time.
};

}  // namespace armada
