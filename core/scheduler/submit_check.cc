#include "core/scheduler/submit_check.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <map>
#include <memory>

#include "core/base/amounts.h"
#include "core/base/text.h"
#include "core/scheduler/matching.h"
#include "core/scheduler/placer.h"
#include "core/scheduler/shares.h"
#include "core/scheduler/token_buckets.h"

namespace armada {
namespace {

const char* RemedyFor(v1::Ability lacked) {
  switch (lacked) {
    case v1::ABILITY_PROCESSES:
      return "give the job an image, as with --image, or join a plain machine";
    case v1::ABILITY_CONTAINERS:
      return "install podman or docker on a machine, or join a Kubernetes cluster";
    case v1::ABILITY_KUBERNETES:
      return "join a Kubernetes cluster";
    case v1::ABILITY_OTHER_USERS:
      return "give a machine an account for them, with process.defaultAccount";
    default:
      return "join a plain machine, or do without";
  }
}

// The demand may name resources that JobDb has never met, so this goes by their names.
class Check {
 public:
  Check(Fleet& fleet, Room& empty, const Demand& demand)
      : fleet_(fleet), db_(fleet.db()), empty_(empty), demand_(demand) {
    party_.uniformity_label = demand.uniformity_label;
    const logv1::Shape* last = nullptr;
    for (const logv1::Shape* shape : demand.shapes) {
      if (shape != last) AddKind(*shape);
      last = shape;
      party_.members.push_back(
          {party_.members.size(), &kinds_.back().requests, kinds_.back().reach.get()});
      for (const logv1::Amount& request : shape->requests()) {
        std::int64_t& total = totals_[request.resource()];
        if (__builtin_add_overflow(total, request.amount(), &total)) {
          total = std::numeric_limits<std::int64_t>::max();
        }
      }
    }
  }

  std::optional<std::string> Run() {
    if (fleet_.pools().empty())
      return "there are no nodes; `armadactl cluster join-command` says how to add some";
    for (const RateLimit& limit : {fleet_.policy().rate, fleet_.policy().rate_per_queue}) {
      if (TokenBucket::CanHold(limit, demand_.shapes.size())) continue;
      return fmt::format(
          "the gang has {}, but a scheduling burst is at most {}; raise that in the daemon's "
          "configuration",
          Count(demand_.shapes.size(), "job"), limit.burst);
    }

    std::optional<std::string> barred;
    for (const PoolId pool : fleet_.pools()) {
      for (std::size_t way = 0; way <= party_.GuestWays() && !unheard_of_; ++way) {
        const bool at_home = way == 0;
        if (!FitsNodes({pool, at_home ? std::nullopt : std::optional(way - 1)})) continue;
        std::optional<std::string> reason = WhyNoFloating(pool);
        if (!reason && at_home) reason = WhyOverLimit(pool);
        if (!reason) return std::nullopt;
        if (!barred) barred = std::move(reason);
      }
    }
    return barred ? *barred : WhyNoNodes();
  }

 private:
  struct Kind {
    const logv1::Shape* shape = nullptr;
    Resources requests;  // Of nodes.
    std::shared_ptr<const Reach> reach;
  };

  void AddKind(const logv1::Shape& shape) {
    Kind& kind = kinds_.emplace_back();
    kind.shape = &shape;
    kind.reach = fleet_.ReachOf(shape);
    for (const logv1::Amount& request : shape.requests()) {
      if (IsFloating(request.resource())) continue;
      const std::optional<ResourceId> id = fleet_.FindResource(request.resource());
      if (id) kind.requests.Set(*id, request.amount());
      unheard_of_ = unheard_of_ || !id;
    }
    kind.requests.Set(kPodsId, 1);
  }

  bool IsFloating(const std::string& resource) const {
    return fleet_.policy().floating.contains(resource);
  }

  std::int64_t TotalOf(PoolId pool, const std::string& resource) const {
    if (IsFloating(resource)) {
      const auto& by_pool = fleet_.policy().floating.at(resource);
      const auto amount = by_pool.find(db_.pools()[pool].name);
      return amount == by_pool.end() ? 0 : amount->second;
    }
    const std::optional<ResourceId> id = fleet_.FindResource(resource);
    return id ? fleet_.whole_total(pool)[*id] : 0;
  }

  const char* Subject() const {
    return demand_.shapes.size() > 1 ? "the gang requests" : "the job requests";
  }

  bool FitsNodes(const Terms& terms) {
    if (!Place(fleet_, empty_, terms, party_)) return false;
    for (const Party::Member& member : party_.members) empty_.Give(member.node, *member.requests);
    return true;
  }

  std::optional<std::string> WhyNoFloating(PoolId pool) const {
    for (const auto& [resource, amount] : totals_) {
      if (!IsFloating(resource) || amount <= TotalOf(pool, resource)) continue;
      return fmt::format(
          "{} {}, but pool {} has {}; lower the request or raise it in "
          "scheduling.floatingResources",
          Subject(), HumanAmount(resource, amount), db_.pools()[pool].name,
          HumanAmount(resource, TotalOf(pool, resource)));
    }
    return std::nullopt;
  }

  std::optional<std::string> WhyOverLimit(PoolId pool) const {
    const std::string& priority_class = demand_.shapes.front()->priority_class();
    const std::optional<QueueId> id = db_.FindQueueId(demand_.queue);
    for (const auto& [resource, fraction] :
         LimitFractions(fleet_.policy(), id ? &db_.queues()[*id] : nullptr, priority_class,
                        db_.pools()[pool].name)) {
      const auto amount = totals_.find(resource);
      const std::int64_t most = PartOf(TotalOf(pool, resource), fraction);
      if (amount == totals_.end() || amount->second <= most) continue;
      return fmt::format(
          "{} {}, but queue {} may hold at most {} with class {}; lower the request or raise the "
          "limit",
          Subject(), HumanAmount(resource, amount->second), demand_.queue,
          HumanAmount(resource, most), priority_class);
    }
    return std::nullopt;
  }

  std::string WhyNoneMatches(const logv1::Shape& shape) const {
    // The node that comes nearest says most.
    Mismatch nearest;
    for (const Node& node : db_.nodes()) {
      const Mismatch mismatch = node.present ? FindMismatch(shape, node.definition) : Mismatch();
      if (std::pair(mismatch.kind, mismatch.lacked) > std::pair(nearest.kind, nearest.lacked)) {
        nearest = mismatch;
      }
    }
    switch (nearest.kind) {
      case Mismatch::Kind::kAbility:
        return fmt::format("no node{} can {}; {}",
                           shape.node_selector().empty() && shape.node_affinity().empty()
                               ? ""
                               : " that the job selects",
                           DescribeAbility(nearest.lacked), RemedyFor(nearest.lacked));
      case Mismatch::Kind::kTaint:
        return fmt::format(
            "the job does not tolerate the taint {} of the nodes that it could use; add a "
            "toleration",
            Excerpt(nearest.taint->key()));
      case Mismatch::Kind::kAvoided:
        return "no node is left that the job has not failed on";
      case Mismatch::Kind::kSelector:
        return fmt::format(
            "no node matches the job's nodeSelector {}={}; remove it, or give a node that label",
            Excerpt(nearest.label->key()), Excerpt(nearest.label->value()));
      default:
        return "no node matches the job's required node affinity; remove it, or give a node that "
               "label";
    }
  }

  std::optional<std::string> WhyNoNodeHolds(const Kind& kind) const {
    std::vector<NodeId> nodes;
    for (NodeId node = 0; node < fleet_.size(); ++node) {
      const auto has = [&](const Reach::Guest& way) -> bool { return way.nodes.nodes[node]; };
      if (kind.reach->home.nodes[node] || std::ranges::any_of(kind.reach->guest, has)) {
        nodes.push_back(node);
      }
    }
    if (nodes.empty()) return WhyNoneMatches(*kind.shape);
    const bool all =
        std::cmp_equal(nodes.size(), std::ranges::count_if(db_.nodes(), &Node::present));
    for (const logv1::Amount& request : kind.shape->requests()) {
      if (IsFloating(request.resource())) continue;
      const std::optional<ResourceId> id = fleet_.FindResource(request.resource());
      std::int64_t largest = 0;
      for (const NodeId node : nodes) largest = std::max(largest, id ? fleet_.whole(node)[*id] : 0);
      if (request.amount() <= largest) continue;
      const char* which = all ? "" : " that it may use";
      return fmt::format("the job requests {}, but {}; lower the request or give a node more",
                         HumanAmount(request.resource(), request.amount()),
                         largest == 0 ? fmt::format("no node{} has any", which)
                                      : fmt::format("the largest node{} has {}", which,
                                                    HumanAmount(request.resource(), largest)));
    }
    return std::nullopt;
  }

  std::string WhyNoNodes() const {
    for (const Kind& kind : kinds_) {
      if (std::optional<std::string> reason = WhyNoNodeHolds(kind)) return *std::move(reason);
    }
    for (const auto& [resource, amount] : totals_) {
      std::int64_t most = 0;
      for (const PoolId pool : fleet_.pools()) most = std::max(most, TotalOf(pool, resource));
      if (amount <= most || demand_.shapes.size() == 1) continue;
      return fmt::format(
          "the gang's {} request {} together, but {} {}; lower the requests or give the nodes "
          "more",
          Count(demand_.shapes.size(), "job"), HumanAmount(resource, amount),
          fleet_.pools().size() == 1 ? "all nodes have" : "the largest pool has",
          HumanAmount(resource, most));
    }
    if (!demand_.uniformity_label.empty()) {
      return fmt::format(
          "no nodes that share a value of the label {} can hold the gang; change its "
          "gangNodeUniformityLabel, or give the nodes that label",
          Excerpt(demand_.uniformity_label));
    }
    return demand_.shapes.size() == 1
               ? "no node has all of the requested resources at once; lower the requests"
               : "the gang's jobs do not all fit on the nodes that they may use; lower the "
                 "requests";
  }

  Fleet& fleet_;
  const JobDb& db_;
  Room& empty_;
  const Demand& demand_;
  std::deque<Kind> kinds_;
  Party party_;
  std::map<std::string, std::int64_t> totals_;
  bool unheard_of_ = false;  // It requests a resource that no node has.
};

}  // namespace

std::optional<std::string> ExplainNeverFits(Fleet& fleet, Room& empty, const Demand& demand) {
  return Check(fleet, empty, demand).Run();
}

}  // namespace armada
