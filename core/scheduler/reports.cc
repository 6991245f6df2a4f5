#include "core/scheduler/reports.h"

#include <algorithm>
#include <vector>

#include "core/base/amounts.h"
#include "core/base/text.h"

namespace armada {
namespace {

constexpr std::size_t kMostLinesShown = 10;

using Row = std::vector<std::string>;

std::string Field(std::string_view label, std::string_view value, std::string_view indent = "") {
  return fmt::format("{}{:<13}{}\n", indent, fmt::format("{}:", label), value);
}

std::string Tabulate(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      text += fmt::format("  {:<{}}", row[i], i + 1 < row.size() ? widths[i] : 0);
    }
    text += '\n';
  }
  return text;
}

std::string Percent(double share) { return fmt::format("{:.1f}%", share * 100); }

std::int64_t CountQueued(const Queue& queue) {
  std::int64_t jobs = 0;
  for (const auto& [selection, requests] : queue.queued) jobs += requests[kPodsId];
  return jobs;
}

std::string DescribeUse(const Situation& situation, PoolId pool) {
  const JobDb& db = situation.view.db;
  const Resources& total = situation.fleet.total(pool);
  Resources used = db.pools()[pool].allocated;
  Resources stopping;
  for (const NodeId node : situation.fleet.nodes_of(pool)) stopping += db.nodes()[node].stopping;
  used -= stopping;
  std::vector<std::string> parts;
  for (ResourceId id = 0; id < total.size(); ++id) {
    if (total[id] == 0) continue;
    const std::string& name = db.resource_names()[id];
    const std::string amount = HumanAmount(name, used[id]);
    parts.push_back(
        fmt::format("{} of {}", amount.substr(0, amount.find(' ')), HumanAmount(name, total[id])));
  }
  if (stopping[kPodsId] > 0)
    parts.push_back(Count(stopping[kPodsId], "preempted job") + " stopping");
  return Join(parts, ", ");
}

std::string DescribeShare(const Situation& situation, const QueueShare& share) {
  const double due = std::max(share.fair, share.capped);
  return fmt::format(
      "{} held, {} fair, {} demanded; {}", Percent(share.actual), Percent(due),
      Percent(share.demand),
      IsProtected(situation.fleet, share) ? "protected" : "open to fair-share preemption");
}

std::string PoolSection(const Situation& situation, PoolId pool) {
  const JobDb& db = situation.view.db;
  const std::span<const NodeId> nodes = situation.fleet.nodes_of(pool);
  const auto usable =
      std::ranges::count_if(nodes, [&](NodeId node) { return situation.room.usable(node); });
  std::string text = fmt::format("Pool {}\n", db.pools()[pool].name);
  text += Field("Nodes", fmt::format("{}, of which {} can take jobs", nodes.size(), usable), "  ");
  text += Field("In use", DescribeUse(situation, pool), "  ");
  const Reservation* reserved = situation.memory.reservers[pool].reservation();
  if (reserved != nullptr && WaitingShape(db, reserved->job) != nullptr) {
    text += Field("Reservation", DescribeReservation(situation, *reserved), "  ");
  }

  std::vector<Row> rows;
  for (const QueueShare& share : ComputeShares(situation.fleet, pool)) {
    const Queue& queue = db.queues()[share.queue];
    rows.push_back({queue.name, fmt::format("{}", queue.priority_factor), Percent(share.actual),
                    Percent(std::max(share.fair, share.capped)), Percent(share.demand),
                    std::to_string(db.pools()[pool].home[share.queue].allocated[kPodsId]),
                    std::to_string(CountQueued(queue))});
  }
  for (QueueId queue = 0; queue < db.queues().size(); ++queue) {
    const Resources& held = db.pools()[pool].away[queue].allocated;
    if (held[kPodsId] == 0) continue;
    rows.push_back(
        {db.queues()[queue].name + "-away", "-", Percent(situation.fleet.Share(pool, held)), "-",
         "-", std::to_string(held[kPodsId]), std::to_string(CountQueued(db.queues()[queue]))});
  }
  if (rows.empty()) return text + "  No queue has jobs for this pool.\n";
  std::ranges::sort(rows);
  rows.insert(rows.begin(), {"QUEUE", "FACTOR", "SHARE", "FAIR", "DEMAND", "RUNNING", "QUEUED"});
  return text + '\n' + Tabulate(rows);
}

std::string CordonSection(const JobDb& db) {
  std::string text;
  for (const auto& [name, cordon] : db.executor_cordons()) {
    const bool known = std::ranges::any_of(db.nodes(), [&](const Node& node) {
      return node.present && node.executor == cordon.executor();
    });
    text += fmt::format("  Executor {}{}, {}\n", name, known ? "" : " (which has no nodes)",
                        DescribeCordon(cordon));
  }
  for (const auto& [id, cordon] : db.node_cordons()) {
    text +=
        fmt::format("  Node {}, {}\n", db.nodes()[id].definition.name(), DescribeCordon(cordon));
  }
  return text.empty() ? "" : "\nCordoned\n" + text;
}

std::string QueueInPool(const Situation& situation, QueueId queue, PoolId pool) {
  const JobDb& db = situation.view.db;
  std::string text;
  for (const QueueShare& share : ComputeShares(situation.fleet, pool)) {
    if (share.queue == queue) text += Field("Share", DescribeShare(situation, share), "  ");
  }
  for (const bool away : {false, true}) {
    const Resources& held = (away ? db.pools()[pool].away : db.pools()[pool].home)[queue].allocated;
    if (held[kPodsId] == 0) continue;
    text += Field(
        away ? "Away" : "Running",
        fmt::format("{}, with {}", Count(held[kPodsId], "job"), DescribeAmounts(db, held)), "  ");
  }
  for (const auto& [name, unused] : situation.fleet.policy().classes) {
    for (const auto& [resource, fraction] : LimitFractions(
             situation.fleet.policy(), &db.queues()[queue], name, db.pools()[pool].name)) {
      text += Field(
          "Limit",
          fmt::format("{} of {} for class {}", Percent(fraction), Printable(resource), name), "  ");
    }
  }
  return text.empty() ? "" : fmt::format("\nPool {}\n{}", db.pools()[pool].name, text);
}

std::string DescribeRun(const Situation& situation, JobNumber job) {
  const JobDb& db = situation.view.db;
  const Run& run = db.runs().at(job);
  const Node& node = db.nodes()[run.node];
  std::string text = fmt::format(
      "{} node {} in pool {}{}", run.phase == Run::Phase::kRunning ? "runs on" : "is leased to",
      node.definition.name(), db.pools()[run.pool].name, run.away ? ", as a guest" : "");
  if (run.preempted) {
    const Preemption& preemption = db.preemptions().at(job);
    return text + "; it is stopping, " +
           (preemption.for_job ? preemption.reason : "preempted on request");
  }
  if (run.phase == Run::Phase::kLeased && node.stopping[kPodsId] > 0) {
    text += fmt::format(", where {} to stop first",
                        Count(node.stopping[kPodsId], "preempted job") +
                            (node.stopping[kPodsId] == 1 ? " has" : " have"));
  }
  return text;
}

}  // namespace

std::string WriteSchedulingReport(const Situation& situation) {
  std::vector<std::string> sections;
  for (const PoolId pool : situation.fleet.pools())
    sections.push_back(PoolSection(situation, pool));
  return (sections.empty() ? "There are no nodes.\n" : Join(sections, "\n")) +
         CordonSection(situation.view.db);
}

std::string WriteQueueReport(const Situation& situation, QueueId id) {
  const JobDb& db = situation.view.db;
  const Queue& queue = db.queues()[id];
  std::string text = Field("Queue", queue.name + (queue.cordoned ? " (cordoned)" : ""));
  text += Field("Factor", fmt::format("{}", queue.priority_factor));
  text += Field("Queued", Count(CountQueued(queue), "job"));
  for (const PoolId pool : situation.fleet.pools()) text += QueueInPool(situation, id, pool);

  const WaitingJobs::Heads& heads = queue.waiting.heads();
  if (!heads.empty()) text += "\nWaiting, by the first job of each shape\n";
  std::size_t shown = 0;
  for (const auto& [turn, shape] : heads) {
    if (shown++ == kMostLinesShown) {
      return text + fmt::format("  and {}\n", Count(heads.size() - kMostLinesShown, "more shape"));
    }
    text += fmt::format(
        "  {} ({}): {}\n", db.jobs().at(turn.job).id.Ulid(),
        Count(queue.waiting.LineLength(shape), db.shape(shape).members.empty() ? "job" : "gang"),
        ExplainWait(situation, turn.job));
  }
  return text;
}

std::string WriteJobReport(const Situation& situation, JobNumber number) {
  const JobDb& db = situation.view.db;
  const Job& job = db.jobs().at(number);
  const Shape& shape = db.shape(job.shape);
  std::string text = Field("Job", job.id.Ulid());
  text += Field("Queue", db.queues()[job.queue].name);
  text +=
      Field("Class", fmt::format("{} (priority {}{})", shape.definition.priority_class(),
                                 shape.class_priority, shape.preemptible ? ", preemptible" : ""));
  text += Field("Requests", DescribeAmounts(db, shape.requests));
  if (!db.IsQueued(number)) return text + Field("State", "it " + DescribeRun(situation, number));

  text += Field("Waiting", ExplainWait(situation, number));
  if (ExplainNoTurn(situation, number)) return text;
  for (const PoolId pool : situation.fleet.pools()) {
    text += fmt::format("\nPool {}\n", db.pools()[pool].name);
    text += Field("Nodes", ExplainPool(situation, number, pool), "  ");
    text += Field("In use", DescribeUse(situation, pool), "  ");
    for (const QueueShare& share : ComputeShares(situation.fleet, pool)) {
      if (share.queue == job.queue)
        text += Field("Its queue", DescribeShare(situation, share), "  ");
    }
    const Reservation* reserved = situation.memory.reservers[pool].reservation();
    if (reserved != nullptr && WaitingShape(db, reserved->job) != nullptr) {
      text += Field("Reservation", DescribeReservation(situation, *reserved), "  ");
    }
  }
  return text;
}

}  // namespace armada
