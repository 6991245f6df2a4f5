#include "core/scheduler/explain.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <map>

#include "core/base/amounts.h"
#include "core/base/text.h"
#include "core/scheduler/placement.h"

namespace armada {
namespace {

using Totals = std::map<std::string, std::int64_t>;

Totals SumRequests(const Demand& demand) {
  Totals totals;
  for (const logv1::Shape* shape : demand.shapes) {
    for (const logv1::Amount& request : shape->requests()) {
      std::int64_t& total = totals[request.resource()];
      if (__builtin_add_overflow(total, request.amount(), &total)) {
        total = std::numeric_limits<std::int64_t>::max();
      }
    }
  }
  return totals;
}

// One past the known resources if JobDb has never met the name; every node has none of that.
ResourceId IdOf(const JobDb& db, const std::string& resource) {
  return std::ranges::find(db.resource_names(), resource) - db.resource_names().begin();
}

std::string DescribeSelection(const logv1::Shape& shape) {
  std::vector<std::string> parts;
  for (const logv1::Label& label : shape.node_selector()) {
    parts.push_back(
        fmt::format("nodeSelector {}={}", Excerpt(label.key()), Excerpt(label.value())));
  }
  if (!shape.node_affinity().empty()) parts.emplace_back("required node affinity");
  return Join(parts, " and ");
}

std::optional<std::string> WhyNoNodeHolds(const JobDb& db, const logv1::Shape& shape) {
  std::vector<const Node*> nodes;
  for (const Node& node : db.nodes()) {
    if (node.present && Matches(shape, node.definition)) nodes.push_back(&node);
  }
  if (nodes.empty()) {
    if (db.nodes().empty()) return "there are no nodes to run the job";
    return fmt::format("no node matches the job's {}; remove it, or give a node that label",
                       DescribeSelection(shape));
  }
  for (const logv1::Amount& request : shape.requests()) {
    const ResourceId id = IdOf(db, request.resource());
    std::int64_t largest = 0;
    for (const Node* node : nodes) largest = std::max(largest, node->capacity[id]);
    if (request.amount() <= largest) continue;
    return fmt::format("the job requests {}, but {}; lower the request or give the daemon more",
                       HumanAmount(request.resource(), request.amount()),
                       largest == 0
                           ? "no node has any"
                           : "the largest node has " + HumanAmount(request.resource(), largest));
  }
  return std::nullopt;
}

bool FitsOnEmptyNodes(const JobDb& db, const Demand& demand) {
  std::deque<Shape> shapes;
  std::vector<const Shape*> members;
  for (const logv1::Shape* definition : demand.shapes) {
    Shape& shape = shapes.emplace_back();
    shape.definition = *definition;
    for (const logv1::Amount& request : definition->requests()) {
      shape.requests.Set(IdOf(db, request.resource()), request.amount());
    }
    members.push_back(&shape);
  }
  return Room::Emptied(db).TakeAll(members, demand.uniformity_label).has_value();
}

std::string DescribeShortage(const View& view, const Demand& demand) {
  const Room room = Room::Current(view);
  const Resources capacity = TotalCapacity(view.db);
  std::vector<std::string> needs;
  std::vector<std::string> shortages;
  for (const auto& [resource, amount] : SumRequests(demand)) {
    const ResourceId id = IdOf(view.db, resource);
    std::int64_t free = 0;
    for (NodeId node = 0; node < view.db.nodes().size(); ++node) {
      if (room.usable(node)) free += std::max<std::int64_t>(room.free(node)[id], 0);
    }
    needs.push_back(HumanAmount(resource, amount));
    if (free < amount) {
      shortages.push_back(fmt::format("{} free of {}", HumanAmount(resource, free),
                                      HumanAmount(resource, capacity[id])));
    }
  }
  return fmt::format(
      "{}needs {}; {}", demand.shapes.size() > 1 ? "its gang " : "",
      needs.empty() ? "no resources" : Join(needs, " and "),
      shortages.empty() ? "no node that it may use has that free" : Join(shortages, ", "));
}

std::string DescribePlace(const Queue& queue, Turn turn) {
  constexpr std::uint64_t kMostCounted = 100'000;
  std::uint64_t ahead = 0;
  for (WaitingJobs::Cursor cursor(queue.waiting);
       !cursor.done() && cursor.turn() < turn && ahead < kMostCounted; cursor.Next()) {
    ++ahead;
  }
  if (ahead == 0) return fmt::format("it is first in queue {}", queue.name);
  return fmt::format("{}{} ahead of it in queue {}", ahead == kMostCounted ? "at least " : "",
                     Count(ahead, "job"), queue.name);
}

}  // namespace

std::optional<std::string> ExplainNeverFits(const JobDb& db, const Demand& demand) {
  for (const logv1::Shape* shape : demand.shapes) {
    if (auto reason = WhyNoNodeHolds(db, *shape)) return reason;
  }
  if (FitsOnEmptyNodes(db, demand)) return std::nullopt;

  const Resources capacity = TotalCapacity(db);
  for (const auto& [resource, amount] : SumRequests(demand)) {
    if (const std::int64_t have = capacity[IdOf(db, resource)]; amount > have) {
      return fmt::format(
          "the gang's {} request {} together, but all nodes have {}; lower the requests or give "
          "the daemon more",
          Count(demand.shapes.size(), "job"), HumanAmount(resource, amount),
          HumanAmount(resource, have));
    }
  }
  if (!demand.uniformity_label.empty()) {
    return fmt::format(
        "no nodes that share a value of the label {} can hold the gang; change its "
        "gangNodeUniformityLabel, or give the nodes that label",
        Excerpt(demand.uniformity_label));
  }
  return "no node has all of the requested resources at once; lower the requests";
}

std::string ExplainWait(const View& view, JobNumber number) {
  const Job& job = view.db.jobs().at(number);
  const Queue& queue = view.db.queues()[job.queue];
  Demand demand{{&view.db.shape(job.shape).definition}};
  Turn turn{job.priority, number};
  if (job.gang != 0) {
    const Gang& gang = view.db.gang(job.gang);
    if (!gang.turn) {
      return fmt::format("gang {} has {} of {} members; it starts once all are submitted",
                         Excerpt(gang.definition.id()), gang.members.size(),
                         gang.definition.cardinality());
    }
    turn = *gang.turn;
    demand = {.uniformity_label = gang.definition.uniformity_label()};
    for (const JobNumber member : gang.members) {
      demand.shapes.push_back(&view.db.shape(view.db.jobs().at(member).shape).definition);
    }
  }
  if (std::optional<std::string> never = ExplainNeverFits(view.db, demand)) return *never;
  if (queue.cordoned) {
    return fmt::format("queue {} is cordoned; run `armadactl uncordon queue {}`", queue.name,
                       ShellQuote(queue.name));
  }
  if (std::ranges::none_of(view.conditions, &NodeCondition::online)) {
    return fmt::format("0 of {} online; `armadactl daemon logs` says why",
                       Count(view.conditions.size(), "node"));
  }
  return fmt::format("{}; {}", DescribeShortage(view, demand), DescribePlace(queue, turn));
}

}  // namespace armada
