// Cordoning executors and nodes, and deleting executors.

#include <algorithm>
#include <utility>

#include "core/api/proto/armada/binoculars.pb.h"
#include "core/api/proto/armada/executor.pb.h"
#include "core/api/proto/armadad/fleet.pb.h"
#include "core/api/proto/armadad/nodes.pb.h"
#include "core/base/text.h"
#include "daemon/cluster/executor_input.h"
#include "daemon/cluster/hub.h"
#include "daemon/server/backend.h"
#include "daemon/server/node_facts.h"
#include "daemon/server/node_lookup.h"

namespace armada {
namespace {

using google::protobuf::Empty;

constexpr std::size_t kMaxCordonReasonBytes = 1000;
constexpr std::size_t kMaxCordonedExecutors = 10'000;

Status CheckCordonReason(const std::string& reason) {
  if (reason.size() <= kMaxCordonReasonBytes) return OkStatus();
  return InvalidArgument("a reason has at most {} bytes; shorten it", kMaxCordonReasonBytes);
}

// After a recall, so that no job that is leased ahead starts once a cordon is acknowledged.
StatusOr<Empty> Change(const Backend& backend, absl::FunctionRef<Status(Engine&)> change) {
  Status changed;
  RETURN_IF_ERROR(
      backend.engine.ExecuteAfterRecall([&](Engine& engine) { changed = change(engine); }));
  RETURN_IF_ERROR(changed);
  return Empty();
}

// An executor may be cordoned before it has first connected.
StatusOr<Empty> UpsertSettings(const Backend& backend, const Caller& caller,
                               const api::ExecutorSettingsUpsertRequest& request) {
  RETURN_IF_ERROR(CheckExecutorName(request.name()));
  if (request.cordoned() && request.cordonreason().empty()) {
    return InvalidArgument("a cordon needs a reason, for those whose jobs wait; give one");
  }
  RETURN_IF_ERROR(CheckCordonReason(request.cordonreason()));
  logv1::CordonChanged cordon;
  cordon.set_executor(request.name());
  cordon.set_cordoned(request.cordoned());
  cordon.set_requestor(caller.user);
  cordon.set_reason(request.cordonreason());
  return Change(backend, [&](Engine& engine) {
    const auto& cordons = engine.db().executor_cordons();
    if (request.cordoned() && cordons.size() >= kMaxCordonedExecutors &&
        !cordons.contains(request.name())) {
      return Error(StatusCode::kResourceExhausted,
                   "{} executors are cordoned, which is the limit; uncordon some", cordons.size());
    }
    engine.SetCordon(std::move(cordon));
    return OkStatus();
  });
}

// A cordon is all the settings that there are.
StatusOr<Empty> DeleteSettings(const Backend& backend, const Caller& caller,
                               const api::ExecutorSettingsDeleteRequest& request) {
  api::ExecutorSettingsUpsertRequest defaults;
  defaults.set_name(request.name());
  return UpsertSettings(backend, caller, defaults);
}

Status RequireIdle(const JobDb& db, const std::string& executor) {
  const std::size_t runs = std::ranges::count_if(db.runs(), [&](const auto& entry) {
    return db.nodes()[entry.second.node].executor == executor;
  });
  if (runs == 0) return OkStatus();
  return FailedPrecondition(
      "executor {0} is connected and has {1}, which would be lost; cordon it and let its jobs end, "
      "or run `armadactl cancel executor {0} -a`",
      executor, Count(runs, "run"));
}

// One that still runs joins again, as in Armada. There it would keep its jobs, so here it must not
// lose them unawares.
StatusOr<Empty> DeleteExecutor(const Backend& backend, const Caller&,
                               const api::ExecutorDeleteRequest& request) {
  const std::string& name = request.name();
  RETURN_IF_ERROR(CheckExecutorName(name));
  if (IsLocal(name)) return Empty();
  bool connected = false;
  const auto dismiss = [&](Engine& engine) {
    connected = engine.runs().IsConnected(name);
    if (connected) RETURN_IF_ERROR(RequireIdle(engine.db(), name));
    backend.hub.Dismiss(
        [&](const std::string& executor, const std::string&) { return executor == name; });
    return OkStatus();
  };
  // The engine hears of the session's end between the two.
  RETURN_IF_ERROR(Change(backend, dismiss).status());
  return Change(backend, [&](Engine& engine) {
    if (engine.runs().IsConnected(name)) return OkStatus();  // It is back already.
    if (connected) RETURN_IF_ERROR(RequireIdle(engine.db(), name));
    engine.DeleteExecutor(name);
    return OkStatus();
  });
}

// Those that are gone count only if no other has the name.
StatusOr<std::vector<NodeId>> NodesToCordon(const JobDb& db, const v1::CordonNodeRequest& request) {
  ASSIGN_OR_RETURN(std::vector<NodeId> nodes,
                   RequireNodes(db, request.executor(), request.node_name()));
  const auto is_gone = [&](NodeId id) { return !db.nodes()[id].present; };
  if (!std::ranges::all_of(nodes, is_gone)) std::erase_if(nodes, is_gone);
  const std::string& first = db.nodes()[nodes.front()].executor;
  for (const NodeId id : nodes) {
    if (db.nodes()[id].executor == first) continue;
    return InvalidArgument("executors {} and {} both have a node {}; choose one with --executor",
                           first, db.nodes()[id].executor, request.node_name());
  }
  return nodes;
}

Status CheckUncordon(const Node& node) {
  if (!node.present || !node.definition.cordoned()) return OkStatus();
  if (!IsInKubernetes(node)) {
    return FailedPrecondition(
        "node {} is cordoned by the configuration of executor {}; remove node.cordoned there",
        node.definition.name(), node.executor);
  }
  const std::string& reason = node.definition.cordon_reason();
  return FailedPrecondition(
      "node {} takes no pods in the cluster of executor {}{}; use kubectl there",
      node.definition.name(), node.executor, reason.empty() ? "" : " (" + Excerpt(reason) + ")");
}

StatusOr<Empty> CordonNode(const Backend& backend, const Caller& caller,
                           const v1::CordonNodeRequest& request) {
  if (request.node_name().empty()) return InvalidArgument("the request names no node; name one");
  RETURN_IF_ERROR(CheckCordonReason(request.reason()));
  return Change(backend, [&](Engine& engine) {
    ASSIGN_OR_RETURN(const std::vector<NodeId> nodes, NodesToCordon(engine.db(), request));
    for (const NodeId id : nodes) {
      if (!request.cordoned()) RETURN_IF_ERROR(CheckUncordon(engine.db().nodes()[id]));
    }
    for (const NodeId id : nodes) {
      logv1::CordonChanged cordon;
      cordon.set_node(id);
      cordon.set_cordoned(request.cordoned());
      cordon.set_requestor(caller.user);
      cordon.set_reason(request.reason());
      engine.SetCordon(std::move(cordon));
      if (!request.cordoned()) engine.runs().Pardon(id);
    }
    return OkStatus();
  });
}

template <typename Request>
StatusOr<Empty> SetNodeCordon(const Backend& backend, bool cordoned, const Caller& caller,
                              const Request& by_name) {
  v1::CordonNodeRequest request;
  request.set_node_name(by_name.node_name());
  request.set_cordoned(cordoned);
  return CordonNode(backend, caller, request);
}

}  // namespace

void AddArmadaExecutors(Router& router, const Backend& backend) {
  using std::bind_front;
  router.AddUnary<api::ExecutorSettingsUpsertRequest>("/api.Executor/UpsertExecutorSettings",
                                                      bind_front(UpsertSettings, backend));
  router.AddUnary<api::ExecutorSettingsDeleteRequest>("/api.Executor/DeleteExecutorSettings",
                                                      bind_front(DeleteSettings, backend));
  router.AddUnary<api::ExecutorDeleteRequest>("/api.Executor/DeleteExecutor",
                                              bind_front(DeleteExecutor, backend));
  router.AddUnary<binoculars::CordonRequest>(
      "/binoculars.Binoculars/Cordon",
      bind_front(SetNodeCordon<binoculars::CordonRequest>, backend, true));
  router.AddUnary<v1::UncordonRequest>(
      "/armadad.v1.Nodes/Uncordon", bind_front(SetNodeCordon<v1::UncordonRequest>, backend, false));
  router.AddUnary<v1::CordonNodeRequest>("/armadad.v1.Cluster/CordonNode",
                                         bind_front(CordonNode, backend));
}

}  // namespace armada
