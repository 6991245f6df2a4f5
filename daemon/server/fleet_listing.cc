// armadad.v1.Cluster/ListExecutors and ListNodes

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/api/proto/armadad/fleet.pb.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "core/scheduler/matching.h"
#include "daemon/cluster/hub.h"
#include "daemon/server/backend.h"
#include "daemon/server/node_facts.h"
#include "daemon/server/node_lookup.h"

namespace armada {
namespace {

using Executor = v1::ExecutorSummary;
using Presences = std::map<std::string, ExecutorHub::Presence>;
using Uses = google::protobuf::RepeatedPtrField<v1::ResourceUse>;

// A page of nodes is made on the engine's thread, so it must be quick.
constexpr int kRowsPerPage = 500;
constexpr std::size_t kBytesPerPage = std::size_t{1} << 20U;
constexpr int kMaxNames = 1000;
constexpr int kMaxLabels = 100;

struct Load {
  Resources capacity;
  Resources allocated;
  Resources foreign;
  bool pods_stated = false;

  void Add(Engine& engine, NodeId id) {
    const Node& node = engine.db().nodes()[id];
    allocated += node.allocated;
    allocated += node.stopping;
    if (!node.present) return;
    capacity += node.capacity;
    foreign += engine.runs().foreign(id);
    pods_stated = pods_stated || StatesPods(node);
  }

  std::uint64_t runs() const { return allocated[kPodsId]; }

  void CopyTo(const JobDb& db, Uses& uses) const {
    for (ResourceId id = 0; id < capacity.size(); ++id) {
      if (capacity[id] == 0 || (id == kPodsId && !pods_stated)) continue;
      v1::ResourceUse& use = *uses.Add();
      use.set_name(Printable(db.resource_names()[id]));
      use.set_capacity(capacity[id]);
      use.set_allocated(allocated[id]);
      use.set_foreign(foreign[id]);
    }
  }
};

bool IsListed(const Node& node) {
  return node.present || node.allocated[kPodsId] + node.stopping[kPodsId] > 0;
}

void DescribeCordon(const logv1::CordonChanged& request, v1::Cordon& cordon) {
  cordon.set_reason(request.reason());
  cordon.set_requestor(request.requestor());
}

// Whether an executor is there, and if not, until when it keeps its runs.
struct Whereabouts {
  Executor::State state = Executor::AWAY;
  std::int64_t lease_ends_us = 0;
};

Whereabouts Locate(Engine& engine, const Presences& presences, const std::string& executor) {
  if (engine.runs().IsConnected(executor)) return {Executor::CONNECTED};
  const auto found = presences.find(executor);
  if (found == presences.end()) return {};
  const std::optional<Time>& ends = found->second.lease_ends;
  return ends ? Whereabouts{Executor::AWAY, ToMicros(*ends)} : Whereabouts{Executor::EXPIRED};
}

// Executors.

struct Holding {
  Load load;
  std::set<PoolId> pools;
  Executor summary;
};

std::map<std::string, Holding> SumNodes(Engine& engine) {
  const JobDb& db = engine.db();
  std::map<std::string, Holding> holdings;
  for (NodeId id = 0; id < db.nodes().size(); ++id) {
    const Node& node = db.nodes()[id];
    if (!IsListed(node)) continue;
    Holding& holding = holdings[node.executor];
    holding.load.Add(engine, id);
    if (!node.present) continue;
    holding.pools.insert(node.pool);
    Executor& summary = holding.summary;
    summary.set_nodes(summary.nodes() + 1);
    if (IsReady(engine, id)) summary.set_ready_nodes(summary.ready_nodes() + 1);
    summary.set_kind(IsInKubernetes(node) ? Executor::KUBERNETES : Executor::MACHINE);
  }
  return holdings;
}

std::map<std::string, Executor> SurveyExecutors(Engine& engine, const Presences& presences) {
  const JobDb& db = engine.db();
  std::map<std::string, Holding> holdings = SumNodes(engine);
  for (const auto& [name, epoch] : db.epochs()) {
    if (!IsLocal(name)) holdings.try_emplace(name);
  }

  std::map<std::string, Executor> executors;
  for (auto& [name, holding] : holdings) {
    Executor& summary = executors[name] = std::move(holding.summary);
    const Whereabouts whereabouts = Locate(engine, presences, name);
    summary.set_state(whereabouts.state);
    summary.set_lease_ends_us(whereabouts.lease_ends_us);
    summary.set_runs(holding.load.runs());
    holding.load.CopyTo(db, *summary.mutable_resources());
    for (const PoolId pool : holding.pools) summary.add_pools(db.pools()[pool].name);
  }
  for (const auto& [name, request] : db.executor_cordons()) {
    const auto [entry, added] = executors.try_emplace(name);
    if (added) entry->second.set_state(Executor::ABSENT);
    DescribeCordon(request, *entry->second.mutable_cordon());
  }
  return executors;
}

void AddPresence(const Presences& presences, Executor& summary) {
  if (summary.state() == Executor::ABSENT) return;
  if (IsLocal(summary.name())) {
    summary.set_kind(Executor::LOCAL);
    summary.set_version(std::string(Version()));
    return;
  }
  const auto found = presences.find(summary.name());
  if (found == presences.end()) return;
  const ExecutorHub::Presence& presence = found->second;
  summary.set_version(presence.version);
  summary.set_address(Printable(presence.address));
  summary.set_user(Printable(presence.user));
  summary.set_polls(presence.polls);
  if (presence.last_heard) summary.set_last_heard_us(ToMicros(*presence.last_heard));
}

OpenedStream ListExecutors(const Backend& backend, const Caller&,
                           const v1::ListExecutorsRequest& request, const Waker&) {
  Presences presences;
  std::map<std::string, Executor> executors;
  RETURN_IF_ERROR(backend.engine.Execute([&](Engine& engine) {
    presences = backend.hub.Presences();
    executors = SurveyExecutors(engine, presences);
  }));

  Replies replies;
  v1::ExecutorPage page;
  std::size_t bytes = 0;
  for (auto& [name, summary] : executors) {
    if (!request.pool().empty() && std::ranges::count(summary.pools(), request.pool()) == 0) {
      continue;
    }
    summary.set_name(name);
    std::ranges::sort(*summary.mutable_pools());
    AddPresence(presences, summary);
    bytes += summary.ByteSizeLong();
    *page.add_executors() = std::move(summary);
    if (bytes < kBytesPerPage) continue;
    replies.push_back(std::exchange(page, {}).SerializeAsString());
    bytes = 0;
  }
  if (!page.executors().empty()) replies.push_back(page.SerializeAsString());
  return StreamOf(std::move(replies));
}

// Nodes.

bool HasLabel(const logv1::Node& node, const std::string& wanted) {
  const std::size_t equals = wanted.find('=');
  const std::string* value = FindLabel(node, wanted.substr(0, equals));
  return value != nullptr && (equals == std::string::npos || *value == wanted.substr(equals + 1));
}

void DescribeCordon(const JobDb& db, NodeId id, v1::Cordon& cordon) {
  const Node& node = db.nodes()[id];
  if (const auto own = db.node_cordons().find(id); own != db.node_cordons().end()) {
    DescribeCordon(own->second, cordon);
  } else if (node.definition.cordoned()) {
    cordon.set_reason(node.definition.cordon_reason());
  } else if (const auto shared = db.executor_cordons().find(node.executor);
             shared != db.executor_cordons().end()) {
    DescribeCordon(shared->second, cordon);
  }
}

void DescribeState(Engine& engine, const Presences& presences, NodeId id,
                   v1::NodeSummary& summary) {
  const Node& node = engine.db().nodes()[id];
  summary.set_state(v1::NodeSummary::READY);
  const auto& set_aside = engine.runs().health().set_aside();
  if (const auto sentence = set_aside.find(id); sentence != set_aside.end()) {
    summary.set_state(v1::NodeSummary::SET_ASIDE);
    summary.set_set_aside_until_us(ToMicros(sentence->second.until));
    summary.set_failures(sentence->second.failures);
  }
  if (node.cordoned) {
    summary.set_state(v1::NodeSummary::CORDONED);
    DescribeCordon(engine.db(), id, *summary.mutable_cordon());
  }
  const Whereabouts whereabouts = Locate(engine, presences, node.executor);
  if (whereabouts.state == Executor::AWAY) summary.set_state(v1::NodeSummary::AWAY);
  if (whereabouts.state == Executor::EXPIRED) summary.set_state(v1::NodeSummary::EXPIRED);
  summary.set_lease_ends_us(whereabouts.lease_ends_us);
  if (!node.present) summary.set_state(v1::NodeSummary::REMOVED);
}

void DescribeNode(Engine& engine, NodeId id, v1::NodeSummary& summary) {
  const Node& node = engine.db().nodes()[id];
  summary.set_id(id);
  summary.set_name(node.definition.name());
  summary.set_executor(node.executor);
  summary.set_pool(node.definition.pool());
  summary.set_lacks(node.definition.lacks());
  Load load;
  load.Add(engine, id);
  summary.set_runs(load.runs());
  load.CopyTo(engine.db(), *summary.mutable_resources());
  for (const logv1::Label& from : node.definition.labels()) {
    v1::NodeSummary::Label& label = *summary.add_labels();
    label.set_key(Printable(from.key()));
    label.set_value(Printable(from.value()));
  }
  for (const logv1::Taint& from : node.definition.taints()) {
    v1::NodeSummary::Taint& taint = *summary.add_taints();
    taint.set_key(Printable(from.key()));
    taint.set_value(Printable(from.value()));
    taint.set_effect(Printable(from.effect()));
  }
}

class NodeListing final : public ReplyStream {
 public:
  NodeListing(const Backend& backend, const v1::ListNodesRequest& request)
      : backend_(backend),
        request_(request),
        names_(request.names().begin(), request.names().end()) {}

  StatusOr<Flow> Produce(Replies& replies) override {
    v1::NodePage page;
    StatusOr<Flow> flow;
    RETURN_IF_ERROR(backend_.engine.Execute([&](Engine& engine) { flow = Fill(engine, page); }));
    if (!page.nodes().empty()) replies.push_back(page.SerializeAsString());
    return flow;
  }

 private:
  bool IsWanted(const Node& node) const {
    const auto has = [&](const std::string& label) { return HasLabel(node.definition, label); };
    return IsListed(node) &&
           (request_.executor().empty() || request_.executor() == node.executor) &&
           (request_.pool().empty() || request_.pool() == node.definition.pool()) &&
           (names_.empty() || names_.contains(node.definition.name())) &&
           std::ranges::all_of(request_.labels(), has);
  }

  StatusOr<Flow> Fill(Engine& engine, v1::NodePage& page) {
    const std::vector<Node>& nodes = engine.db().nodes();
    if (next_ == 0 && !request_.executor().empty()) {
      RETURN_IF_ERROR(RequireNodes(engine.db(), request_.executor(), "").status());
    }
    const Presences presences = backend_.hub.Presences();
    std::size_t bytes = 0;
    for (; next_ < nodes.size(); ++next_) {
      if (page.nodes_size() == kRowsPerPage || bytes >= kBytesPerPage) return Flow::kMore;
      if (!IsWanted(nodes[next_])) continue;
      v1::NodeSummary& summary = *page.add_nodes();
      DescribeNode(engine, next_, summary);
      DescribeState(engine, presences, next_, summary);
      bytes += summary.ByteSizeLong();
    }
    return Flow::kDone;
  }

  const Backend backend_;
  const v1::ListNodesRequest request_;
  const std::set<std::string> names_;
  NodeId next_ = 0;
};

OpenedStream ListNodes(const Backend& backend, const Caller&, const v1::ListNodesRequest& request,
                       const Waker&) {
  if (request.names_size() > kMaxNames || request.labels_size() > kMaxLabels) {
    return InvalidArgument("a listing takes at most {} names and {} labels; give fewer", kMaxNames,
                           kMaxLabels);
  }
  return std::make_unique<NodeListing>(backend, request);
}

}  // namespace

void AddFleetListing(Router& router, const Backend& backend) {
  router.AddStream<v1::ListExecutorsRequest>("/armadad.v1.Cluster/ListExecutors",
                                             std::bind_front(ListExecutors, backend));
  router.AddStream<v1::ListNodesRequest>("/armadad.v1.Cluster/ListNodes",
                                         std::bind_front(ListNodes, backend));
}

}  // namespace armada
