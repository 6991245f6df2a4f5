#include "daemon/executorapi/executor_api.h"

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include <google/protobuf/empty.pb.h>

#include "core/os/system.h"
#include "daemon/cluster/executor_input.h"
#include "daemon/executorapi/poller.h"
#include "daemon/executorapi/report_forms.h"

namespace armada {
namespace {

using ReportsByExecutor = std::map<std::string, std::vector<RunReport>>;

// Events name no executor that could be trusted, but their runs do. Those of runs that have ended,
// or that are none of the caller's business, are dropped: a refusal would only bring them again.
ReportsByExecutor SortByExecutor(const JobDb& db, const Caller& caller,
                                 std::vector<RunReport> reports) {
  ReportsByExecutor sorted;
  for (RunReport& report : reports) {
    const std::optional<JobNumber> job = db.FindJobOfRun(report.run);
    if (!job) continue;
    const std::string& executor = db.nodes()[db.runs().at(*job).node].executor;
    if (db.EpochOf(executor) != kPollerEpoch || !CheckJoiningName(caller, executor).ok()) continue;
    sorted[executor].push_back(std::move(report));
  }
  return sorted;
}

class ExecutorApi {
 public:
  ExecutorApi(const Backend& backend, ExecutorApiOptions options)
      : backend_(backend), options_(std::move(options)) {}

  OpenedStream LeaseJobRuns(const Caller& caller, const executorapi::LeaseRequest& request,
                            const Waker&) {
    RETURN_IF_ERROR(CheckJoiningName(caller, request.executor_id()));
    const std::shared_ptr<Poller> poller = FindOrAdd(request.executor_id());
    ASSIGN_OR_RETURN(Replies replies, poller->Poll(caller, request));
    return StreamOf(std::move(replies));
  }

  StatusOr<google::protobuf::Empty> ReportEvents(const Caller& caller,
                                                 const executorapi::EventList& events) {
    std::vector<RunReport> reports = ReadEvents(events, Now());
    ReportsByExecutor sorted;
    RETURN_IF_ERROR(backend_.engine.Execute(
        [&](Engine& engine) { sorted = SortByExecutor(engine.db(), caller, std::move(reports)); }));
    Status status;
    for (auto& [executor, own] : sorted) status.Update(Deliver(caller, executor, std::move(own)));
    RETURN_IF_ERROR(status);
    return google::protobuf::Empty();
  }

 private:
  Status Deliver(const Caller& caller, const std::string& executor,
                 std::vector<RunReport> reports) {
    if (const std::shared_ptr<Poller> poller = Find(executor)) {
      Status status = poller->Report(caller, std::move(reports));
      if (!absl::IsAborted(status)) return status;
    }
    // The one code for which the executor tries again at once.
    return Unavailable(
        "executor {} is not connected as this user; send the events again after its next "
        "LeaseJobRuns",
        executor);
  }

  std::shared_ptr<Poller> Find(const std::string& executor) {
    const std::scoped_lock lock(mutex_);
    const auto found = pollers_.find(executor);
    return found == pollers_.end() ? nullptr : found->second;
  }

  std::shared_ptr<Poller> FindOrAdd(const std::string& executor) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = pollers_.find(executor); found != pollers_.end()) return found->second;
    // So the hub's limit on executors bounds these too.
    const std::map<std::string, ExecutorHub::Presence> presences = backend_.hub.Presences();
    std::erase_if(pollers_, [&](const auto& entry) {
      const auto presence = presences.find(entry.first);
      const bool has_lease = presence != presences.end() && presence->second.lease_ends;
      return !has_lease && entry.second.use_count() == 1;
    });
    return pollers_[executor] = std::make_shared<Poller>(backend_, options_);
  }

  const Backend backend_;
  const ExecutorApiOptions options_;

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Poller>> pollers_;
};

}  // namespace

void AddExecutorApi(Router& router, const Backend& backend, const ExecutorApiOptions& options) {
  const auto api = std::make_shared<ExecutorApi>(backend, options);
  router.AddStream<executorapi::LeaseRequest>("/executorapi.ExecutorApi/LeaseJobRuns",
                                              std::bind_front(&ExecutorApi::LeaseJobRuns, api));
  router.AddUnary<executorapi::EventList>("/executorapi.ExecutorApi/ReportEvents",
                                          std::bind_front(&ExecutorApi::ReportEvents, api));
}

}  // namespace armada
