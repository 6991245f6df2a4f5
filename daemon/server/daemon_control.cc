#include "daemon/server/daemon_control.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/cluster/hub.h"
#include "daemon/server/node_facts.h"

namespace armada {
namespace {

std::size_t CountRunning(const JobDb& db) {
  return std::ranges::count_if(
      db.runs(), [](const auto& entry) { return entry.second.phase != Run::Phase::kAhead; });
}

std::size_t CountRunningElsewhere(const JobDb& db) {
  return std::ranges::count_if(db.runs(), [&](const auto& entry) {
    return !IsLocal(db.nodes()[entry.second.node].executor);
  });
}

void DescribeLoad(const JobDb& db, v1::DaemonStatus& status) {
  status.set_running_jobs(CountRunning(db));
  status.set_forwarded_jobs(db.forwards().size());
  status.set_queued_jobs(db.jobs().size() - status.running_jobs() - status.forwarded_jobs());
  Resources capacity;
  Resources used;
  bool pods_stated = false;
  for (const Node& node : db.nodes()) {
    if (node.present) capacity += node.capacity;
    if (node.present && StatesPods(node)) pods_stated = true;
    used += node.allocated;
  }
  for (ResourceId id = 0; id < capacity.size(); ++id) {
    if (capacity[id] == 0 || (id == kPodsId && !pods_stated)) continue;
    v1::DaemonStatus::Resource& resource = *status.add_resources();
    resource.set_name(Printable(db.resource_names()[id]));
    resource.set_capacity(capacity[id]);
    resource.set_used(used[id]);
  }
}

StatusOr<v1::DaemonStatus> GetDaemonStatus(const Backend& backend, const DaemonHooks& hooks,
                                           const Caller&, const v1::GetStatusRequest&) {
  v1::DaemonStatus status;
  hooks.describe(status);
  if (status.has_replica() && (!status.replica().leads() || !status.replica().problem().empty())) {
    hooks.inspect([&](const JobDb& db) { DescribeLoad(db, status); });
    return status;
  }
  Status seen = backend.engine.Execute([&](Engine& engine) {
    DescribeLoad(engine.db(), status);
    const ExecutorCounts executors = CountExecutors(engine);
    status.set_executors(executors.all);
    status.set_connected_executors(executors.connected);
  });
  if (!seen.ok() && !status.has_replica()) return seen;
  return status;
}

StatusOr<v1::StopReply> Stop(const Backend& backend, const DaemonHooks& hooks, const Caller& caller,
                             const v1::StopRequest& request) {
  const bool cancel = request.jobs() == v1::StopRequest::CANCEL;
  // A replica's jobs are the whole site's, and go on under another.
  const bool one_of_many = hooks.inspect && !backend.runs_jobs;
  if (one_of_many && cancel) {
    return FailedPrecondition(
        "this daemon is a replica, and its jobs go on under another; stop it without "
        "--cancel-jobs");
  }
  if (request.jobs() == v1::StopRequest::KEEP || one_of_many ||
      (hooks.inspect && !backend.engine.ConfirmLead().ok())) {
    hooks.stop(false);  // Needs no commit, so it works even when the disk is full.
    return v1::StopReply();
  }

  std::size_t in_the_way = 0;
  std::size_t elsewhere = 0;
  RETURN_IF_ERROR(backend.engine.ExecuteAfterRecall([&](Engine& engine) {
    if (cancel) {
      std::vector<JobNumber> jobs;
      for (const auto& [number, job] : engine.db().jobs()) jobs.push_back(number);
      engine.Cancel(jobs, caller.user, "the daemon was stopped");
    } else {
      in_the_way = CountRunning(engine.db());
      elsewhere = CountRunningElsewhere(engine.db());
    }
    if (in_the_way == 0) engine.SetPaused(true);
  }));
  if (in_the_way > 0) {
    const std::string lease = fmt::format(
        " ({} on executors, which stop their jobs once the daemon has been away for {})", elsewhere,
        HumanDuration(backend.hub.terms().lease));
    return FailedPrecondition(
        "{} running{}; pass --keep-jobs to leave them running, or --cancel-jobs to cancel all jobs",
        in_the_way == 1 ? "1 job is" : fmt::format("{} jobs are", in_the_way),
        elsewhere > 0 ? lease : "");
  }
  hooks.stop(cancel);
  return v1::StopReply();
}

StatusOr<v1::ReloadReply> Reload(const DaemonHooks& hooks, const Caller&,
                                 const v1::ReloadRequest&) {
  return hooks.reload();
}

}  // namespace

bool AwaitsRuns(Engine& engine) {
  return std::ranges::any_of(engine.db().runs(), [&](const auto& entry) {
    const std::string& executor = engine.db().nodes()[entry.second.node].executor;
    return IsLocal(executor) || engine.runs().IsConnected(executor);
  });
}

bool AwaitsRemotes(Engine& engine) {
  return std::ranges::any_of(engine.db().forwards(), [&](const auto& entry) {
    return engine.forwards().Trouble(entry.first).empty();
  });
}

void AddDaemonControl(Router& router, const Backend& backend, const DaemonHooks& hooks) {
  router.AddUnary<v1::GetStatusRequest>("/armadad.v1.Daemon/GetStatus",
                                        std::bind_front(GetDaemonStatus, backend, hooks));
  router.AddUnary<v1::StopRequest>("/armadad.v1.Daemon/Stop",
                                   std::bind_front(Stop, backend, hooks));
  router.AddUnary<v1::ReloadRequest>("/armadad.v1.Daemon/Reload", std::bind_front(Reload, hooks));
}

void AddLending(
    Router& router, const Backend& backend,
    std::function<Subscription(Id run, const std::vector<std::uint64_t>& jobs)> lend_gpus) {
  router.SetWaitHook([&host = backend.engine, lend_gpus = std::move(lend_gpus)](
                         const Peer& peer, ReplyStream& stream) -> Subscription {
    if (!peer.local || !peer.waiting_run) return nullptr;
    const ReplyStream::Awaited awaited = stream.FindAwaited();
    Loan loan{*peer.waiting_run, {awaited.jobs.begin(), awaited.jobs.end()}, awaited.open_ended};
    const std::uint64_t key = RandomSeed();
    const Subscription gpus = lend_gpus(loan.run, awaited.jobs);
    host.Post([key, loan = std::move(loan)](Engine& engine) { engine.runs().Lend(key, loan); });
    return {&host, [&host, key, gpus](void*) {
              host.Post([key](Engine& engine) { engine.runs().EndLoan(key); });
            }};
  });
}

}  // namespace armada
