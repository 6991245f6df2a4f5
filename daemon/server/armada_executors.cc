// Cordoning executors and nodes, and deleting executors.

#include <utility>

#include "core/api/proto/armada/binoculars.pb.h"
#include "core/api/proto/armada/executor.pb.h"
#include "core/api/proto/armadad/nodes.pb.h"
#include "core/base/text.h"
#include "daemon/executor/machine.h"
#include "daemon/server/backend.h"
#include "daemon/server/node_lookup.h"

namespace armada {
namespace {

using google::protobuf::Empty;

constexpr std::size_t kMaxNameBytes = 253;
constexpr std::size_t kMaxReasonBytes = 1000;
constexpr std::size_t kMaxCordonedExecutors = 10'000;

Status CheckExecutorName(const std::string& name) {
  if (!name.empty() && name.size() <= kMaxNameBytes && Printable(name) == name) return OkStatus();
  return InvalidArgument("'{}' is not an executor's name; write 1 to {} printable characters",
                         Excerpt(name), kMaxNameBytes);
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
  if (request.cordonreason().size() > kMaxReasonBytes) {
    return InvalidArgument("a reason has at most {} bytes; shorten it", kMaxReasonBytes);
  }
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

// In Armada a live executor comes back with its next report. Here it never leaves.
StatusOr<Empty> DeleteExecutor(const Backend& backend, const Caller&,
                               const api::ExecutorDeleteRequest& request) {
  RETURN_IF_ERROR(CheckExecutorName(request.name()));
  return Change(backend, [&](Engine& engine) {
    if (request.name() != kLocalExecutor && !engine.runs().IsConnected(request.name())) {
      engine.DeleteExecutor(request.name());
    }
    return OkStatus();
  });
}

template <typename Request>
StatusOr<Empty> SetNodeCordon(const Backend& backend, bool cordoned, const Caller& caller,
                              const Request& request) {
  if (request.node_name().empty()) return InvalidArgument("the request names no node; name one");
  return Change(backend, [&](Engine& engine) {
    ASSIGN_OR_RETURN(const std::vector<NodeId> nodes,
                     RequireNodes(engine.db(), "", request.node_name()));
    for (const NodeId id : nodes) {
      const Node& node = engine.db().nodes()[id];
      if (cordoned || !node.present || !node.definition.cordoned()) continue;
      return FailedPrecondition(
          "node {} is cordoned by the configuration of executor {}; remove node.cordoned there",
          request.node_name(), node.executor);
    }
    for (const NodeId id : nodes) {
      logv1::CordonChanged cordon;
      cordon.set_node(id);
      cordon.set_cordoned(cordoned);
      cordon.set_requestor(caller.user);
      engine.SetCordon(std::move(cordon));
    }
    return OkStatus();
  });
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
}

}  // namespace armada
