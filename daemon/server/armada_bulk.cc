// Cancelling and preempting by queue, executor or node.

#include <utility>

#include "core/api/proto/armada/executor.pb.h"
#include "core/api/proto/armada/node.pb.h"
#include "core/api/proto/armada/queue.pb.h"
#include "core/base/text.h"
#include "core/engine/bulk_scope.h"
#include "daemon/server/backend.h"
#include "daemon/server/node_lookup.h"

namespace armada {
namespace {

using google::protobuf::Empty;
using Names = google::protobuf::RepeatedPtrField<std::string>;

enum class Action : std::uint8_t { kCancel, kPreempt };

struct BulkCall {
  std::string subject;  // "queue q"
  BulkScope scope;
  // Set if the request leaves out a list that Armada takes to match no job. A caller who counts on
  // that must lose none, and one who meant every job must hear that none was touched.
  const char* missing = nullptr;
};

std::set<std::string> SetOf(const Names& names) { return {names.begin(), names.end()}; }

Status CheckSubject(const JobDb& db, const BulkScope& scope) {
  if (!scope.executor.empty()) return RequireNodes(db, scope.executor, scope.node).status();
  const std::string& queue = *scope.queues.begin();
  if (db.FindQueueId(queue)) return OkStatus();
  return NotFound("could not find queue '{}'; `armadactl get queues` lists them", Excerpt(queue));
}

Status Apply(Action action, const Caller& caller, const BulkCall& call, Engine& engine) {
  RETURN_IF_ERROR(CheckSubject(engine.db(), call.scope));
  const std::vector<JobNumber> jobs = JobsIn(call.scope, engine.db(), engine.scheduler());
  if (call.missing != nullptr && !jobs.empty()) {
    return InvalidArgument("no job was changed, because the request has no {}; list them",
                           call.missing);
  }
  if (action == Action::kCancel) {
    engine.Cancel(jobs, caller.user, "a request on " + call.subject, /*in_bulk=*/true);
  } else {
    engine.Preempt(jobs, caller.user, "preempted by a request on " + call.subject,
                   /*in_bulk=*/true);
  }
  return OkStatus();
}

StatusOr<Empty> ActInBulk(const Backend& backend, Action action, const Caller& caller,
                          const BulkCall& call) {
  Status applied;
  RETURN_IF_ERROR(backend.engine.ExecuteAfterRecall(
      [&](Engine& engine) { applied = Apply(action, caller, call, engine); }));
  RETURN_IF_ERROR(applied);
  return Empty();
}

StatusOr<BulkCall> OnQueue(const auto& request) {
  if (request.name().empty()) return InvalidArgument("the request names no queue; name one");
  return BulkCall{"queue " + request.name(),
                  {.queues = {request.name()},
                   .priority_classes = SetOf(request.priorityclasses()),
                   .pools = SetOf(request.pools())}};
}

StatusOr<Empty> PreemptOnQueue(const Backend& backend, const Caller& caller,
                               const api::QueuePreemptRequest& request) {
  ASSIGN_OR_RETURN(const BulkCall call, OnQueue(request));
  return ActInBulk(backend, Action::kPreempt, caller, call);
}

StatusOr<Empty> CancelOnQueue(const Backend& backend, const Caller& caller,
                              const api::QueueCancelRequest& request) {
  ASSIGN_OR_RETURN(BulkCall call, OnQueue(request));
  BulkScope& scope = call.scope;
  scope.queued = scope.leased = scope.running = request.jobstates().empty();
  if (request.jobstates().empty()) call.missing = "jobStates";
  for (const int state : request.jobstates()) {
    if (state == api::QUEUED) {
      scope.queued = true;
    } else if (state == api::LEASED || state == api::PENDING) {
      scope.leased = true;
    } else if (state == api::RUNNING) {
      scope.running = true;
    } else {
      return InvalidArgument("jobStates takes QUEUED, LEASED, PENDING and RUNNING only");
    }
  }
  return ActInBulk(backend, Action::kCancel, caller, call);
}

template <typename Request>
StatusOr<Empty> OnExecutor(const Backend& backend, Action action, const Caller& caller,
                           const Request& request) {
  if (request.name().empty()) return InvalidArgument("the request names no executor; name one");
  return ActInBulk(backend, action, caller,
                   {"executor " + request.name(),
                    {.queues = SetOf(request.queues()),
                     .priority_classes = SetOf(request.priorityclasses()),
                     .pools = SetOf(request.pools()),
                     .executor = request.name()},
                    request.queues().empty() ? "queues" : nullptr});
}

template <typename Request>
StatusOr<Empty> OnNode(const Backend& backend, Action action, const Caller& caller,
                       const Request& request) {
  if (request.name().empty() || request.executor().empty()) {
    return InvalidArgument("the request needs the names of both a node and its executor");
  }
  return ActInBulk(backend, action, caller,
                   {"node " + request.name(),
                    {.queues = SetOf(request.queues()),
                     .priority_classes = SetOf(request.priorityclasses()),
                     .executor = request.executor(),
                     .node = request.name()},
                    request.queues().empty() ? "queues" : nullptr});
}

}  // namespace

void AddArmadaBulk(Router& router, const Backend& backend) {
  using std::bind_front;
  router.AddUnary<api::QueueCancelRequest>("/api.QueueService/CancelOnQueue",
                                           bind_front(CancelOnQueue, backend));
  router.AddUnary<api::QueuePreemptRequest>("/api.QueueService/PreemptOnQueue",
                                            bind_front(PreemptOnQueue, backend));
  router.AddUnary<api::ExecutorCancelRequest>(
      "/api.Executor/CancelOnExecutor",
      bind_front(OnExecutor<api::ExecutorCancelRequest>, backend, Action::kCancel));
  router.AddUnary<api::ExecutorPreemptRequest>(
      "/api.Executor/PreemptOnExecutor",
      bind_front(OnExecutor<api::ExecutorPreemptRequest>, backend, Action::kPreempt));
  router.AddUnary<api::NodeCancelRequest>(
      "/api.Node/CancelOnNode",
      bind_front(OnNode<api::NodeCancelRequest>, backend, Action::kCancel));
  router.AddUnary<api::NodePreemptRequest>(
      "/api.Node/PreemptOnNode",
      bind_front(OnNode<api::NodePreemptRequest>, backend, Action::kPreempt));
}

}  // namespace armada
