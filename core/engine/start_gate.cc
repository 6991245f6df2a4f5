#include "core/engine/start_gate.h"

#include <utility>

namespace armada {
namespace {

bool IsCrowded(const JobDb& db, std::span<const Resources> foreign, NodeId id) {
  const Node& node = db.nodes()[id];
  if (node.stopping[kPodsId] == 0) return false;
  Resources load = node.allocated;
  load += node.stopping;
  if (id < foreign.size()) load += foreign[id];
  return !node.Bears(load);
}

std::optional<NodeId> FindCrowded(const JobDb& db, std::span<const Resources> foreign,
                                  std::span<const JobNumber> jobs) {
  for (const JobNumber job : jobs) {
    const NodeId node = db.runs().at(job).node;
    if (IsCrowded(db, foreign, node)) return node;
  }
  return std::nullopt;
}

}  // namespace

void StartGate::OnRunEnded(JobNumber job, NodeId node) {
  held_.erase(job);
  if (behind_.contains(node)) changed_.push_back(node);
}

std::vector<JobNumber> StartGate::Admit(const JobDb& db, std::span<const Resources> foreign) {
  for (const NodeId node : std::exchange(changed_, {})) {
    const auto waiting = behind_.find(node);
    if (waiting == behind_.end() || IsCrowded(db, foreign, node)) continue;
    for (const JobNumber job : waiting->second) {
      if (held_.erase(job) == 1) arrivals_.push_back(job);
    }
    behind_.erase(waiting);
  }

  std::vector<JobNumber> admitted = std::exchange(arrivals_, {});
  if (db.preemptions().empty()) return admitted;
  JobNumber last_gang = 0;
  std::optional<NodeId> crowded;
  std::erase_if(admitted, [&](JobNumber job) {
    const JobNumber gang = db.jobs().at(job).gang;
    if (gang == 0) {
      crowded = FindCrowded(db, foreign, {&job, 1});
    } else if (gang != last_gang) {
      crowded = FindCrowded(db, foreign, db.gang(gang).members);
    }
    last_gang = gang;
    if (!crowded) return false;
    held_.insert(job);
    behind_[*crowded].push_back(job);
    return true;
  });
  return admitted;
}

}  // namespace armada
