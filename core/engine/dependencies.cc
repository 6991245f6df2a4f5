#include "core/engine/dependencies.h"

#include <algorithm>
#include <string>
#include <vector>

#include <fmt/core.h>

namespace armada {
namespace {

std::string ReasonFor(const HoldVerdict& verdict) {
  const Condition& ground = *verdict.ground;
  if (verdict.skip != v1::SKIP_NOT_NEEDED) {
    return fmt::format("skipped: it comes after job {}, which {}",
                       Id::FromBytes(ground.culprit()).Ulid(),
                       ground.culprit_skipped()                 ? "was skipped"
                       : verdict.skip == v1::SKIP_PARENT_FAILED ? "failed"
                                                                : "was cancelled");
  }
  if (ground.failed() + ground.cancelled() > 0) {
    return "not needed: some of the jobs that it comes after did not fail";
  }
  return ground.succeeded() > 0 ? "not needed: no job that it comes after failed"
                                : "not needed, like the jobs that it comes after";
}

std::vector<JobNumber> HeldJobs(const JobDb& db, const Holds::Hold& hold) {
  std::vector<JobNumber> jobs;
  jobs.reserve(hold.held);
  for (const JobNumber first : hold.blocks) {
    const Holds::Block& block = db.holds().block(first);
    for (JobNumber job = block.next; job < block.end; ++job) {
      if (db.FindJob(job) != nullptr) jobs.push_back(job);
    }
  }
  return jobs;
}

}  // namespace

bool CatchUp(const JobDb& db, JobNumber first_job, logv1::JobsHeld& hold) {
  for (Condition& condition : *hold.mutable_conditions()) {
    absl::flat_hash_set<JobNumber> ended;
    for (const logv1::JobRange& range : condition.awaited()) {
      const JobNumber end = std::min(range.first() + range.count(), first_job);
      for (JobNumber job = range.first(); job < end; ++job) {
        if (db.FindJob(job) == nullptr) ended.insert(job);
      }
    }
    const std::deque<JobEnd>& recent = db.holds().recent_ends();
    for (auto end = recent.rbegin(); end != recent.rend() && !ended.empty(); ++end) {
      if (ended.erase(end->job) > 0) CountEnd(*end, condition);
    }
    if (!ended.empty()) return false;
  }
  return true;
}

void AddAncestors(const JobDb& db, std::deque<JobNumber>& jobs) {
  absl::flat_hash_set<JobNumber> holds;
  absl::flat_hash_set<const Holds::Block*> blocks;
  const auto add = [&](JobNumber first, JobNumber end) {
    for (JobNumber job = first; job < end; ++job) {
      if (db.FindJob(job) != nullptr) jobs.push_back(job);
    }
  };
  const std::size_t given = jobs.size();
  for (std::size_t done = 0; done < jobs.size();) {
    const JobNumber job = jobs[done++];
    const Holds::Block* block = db.FindJob(job) != nullptr ? db.holds().BlockOf(job) : nullptr;
    if (block == nullptr || !blocks.insert(block).second) continue;
    const Holds::Hold& hold = db.holds().hold(block->hold);
    if (block->limit > 0) add(*std::prev(std::ranges::upper_bound(hold.blocks, job)), block->end);
    if (!holds.insert(block->hold).second) continue;
    for (const Condition& condition : hold.definition.conditions()) {
      for (const logv1::JobRange& range : condition.awaited()) {
        add(range.first(), range.first() + range.count());
      }
    }
  }
  if (jobs.size() == given) return;
  std::ranges::sort(jobs);
  jobs.erase(std::unique(jobs.begin(), jobs.end()), jobs.end());
}

void SettleHolds(Journal& journal) {
  const Holds& holds = journal.db().holds();
  while (!holds.due().empty()) {
    const JobNumber number = *holds.due().begin();
    const HoldVerdict verdict = Judge(holds.hold(number).definition);
    if (verdict.skip == v1::SKIP_UNSPECIFIED) {
      logv1::Event event;
      event.mutable_hold_lifted()->set_hold(number);
      journal.Emit(event);
    } else {
      journal.EndJobs(HeldJobs(journal.db(), holds.hold(number)), api::CANCELLED,
                      ReasonFor(verdict), verdict.skip);
    }
  }
}

}  // namespace armada
