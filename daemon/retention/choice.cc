#include "daemon/retention/choice.h"

#include <algorithm>
#include <compare>

namespace armada {
namespace {

constexpr int kSlackDivisor = 20;

struct Candidate {
  std::int64_t ended_us = 0;
  std::size_t index = 0;
  std::int64_t bytes = 0;

  auto operator<=>(const Candidate&) const = default;
};

// Oldest first.
using Candidates = std::vector<Candidate>;

Candidates EndedGroups(const Inventory& inventory, bool with_logs) {
  Candidates candidates;
  for (std::size_t i = 0; i < inventory.groups.size(); ++i) {
    const Inventory::Group& group = inventory.groups[i];
    if (group.live) continue;
    candidates.push_back(
        {group.ended_us, i,
         group.row_bytes + group.output_bytes + (with_logs ? group.log_bytes : 0)});
  }
  std::ranges::sort(candidates);
  return candidates;
}

Candidates JobsWithLogs(const Inventory& inventory, const std::vector<bool>& groups_going) {
  Candidates candidates;
  for (std::size_t i = 0; i < inventory.jobs.size(); ++i) {
    const Inventory::Job& job = inventory.jobs[i];
    if (job.files.has_logs && !groups_going[job.group]) {
      candidates.push_back({job.ended_us, i, job.files.log_bytes});
    }
  }
  std::ranges::sort(candidates);
  return candidates;
}

std::int64_t TotalBytes(const Candidates& candidates) {
  std::int64_t total = 0;
  for (const Candidate& candidate : candidates) total += candidate.bytes;
  return total;
}

// An age of 0 holds even for what ended in the future, as it seems to once the clock is set back.
bool IsOlder(std::int64_t ended_us, Duration age, Time now) {
  return age == Duration::zero() || FromMicros(ended_us) + age <= now;
}

Candidates PastLimit(Candidates candidates, const KeepLimit& limit, Duration keep_at_least,
                     Time now, double fill) {
  std::int64_t left = TotalBytes(candidates);
  const bool too_large = limit.max_bytes && left > *limit.max_bytes;
  const double room = static_cast<double>(limit.max_bytes.value_or(0)) * fill;
  std::size_t count = 0;
  for (const Candidate& oldest : candidates) {
    const bool for_age = limit.max_age && IsOlder(oldest.ended_us, *limit.max_age, now);
    const bool for_size = too_large && static_cast<double>(left) > room &&
                          IsOlder(oldest.ended_us, keep_at_least, now);
    if (!for_age && !for_size) break;
    left -= oldest.bytes;
    ++count;
  }
  candidates.resize(count);
  return candidates;
}

std::optional<Time> DueTime(const Candidates& candidates, const KeepLimit& limit,
                            Duration keep_at_least) {
  std::optional<Duration> age = limit.max_age;
  if (limit.max_bytes && TotalBytes(candidates) > *limit.max_bytes) {
    age = std::min(age.value_or(keep_at_least), keep_at_least);
  }
  if (candidates.empty() || !age) return std::nullopt;
  return FromMicros(candidates.front().ended_us) + *age + *age / kSlackDivisor;
}

}  // namespace

Choice Choose(const Inventory& inventory, const KeepLimits& limits, Time now, double fill) {
  Choice choice;
  std::vector<bool> going(inventory.groups.size());
  for (const Candidate& group : PastLimit(EndedGroups(inventory, limits.history_counts_logs),
                                          limits.history, limits.keep_at_least, now, fill)) {
    going[group.index] = true;
    choice.row_bytes += inventory.groups[group.index].row_bytes;
  }
  for (const Inventory::Job& job : inventory.jobs) {
    if (going[job.group]) {
      choice.jobs.push_back(job.number);
      choice.files.push_back(job.files);
    } else if (inventory.groups[job.group].live && limits.history.max_age &&
               IsOlder(job.ended_us, *limits.history.max_age, now)) {
      ++choice.held_back;
    }
  }
  const Candidates logs =
      PastLimit(JobsWithLogs(inventory, going), limits.logs, limits.keep_at_least, now, fill);
  choice.logs.reserve(logs.size());
  for (const Candidate& job : logs) choice.logs.push_back(inventory.jobs[job.index].files);
  return choice;
}

DueTimes FindDueTimes(const Inventory& inventory, const KeepLimits& limits) {
  const std::vector<bool> none_going(inventory.groups.size());
  return {DueTime(EndedGroups(inventory, limits.history_counts_logs), limits.history,
                  limits.keep_at_least),
          DueTime(JobsWithLogs(inventory, none_going), limits.logs, limits.keep_at_least)};
}

}  // namespace armada
