#include "daemon/retention/choice.h"

#include <algorithm>
#include <compare>

namespace armada {
namespace {

constexpr int kSlackDivisor = 20;
// From the upload of a snapshot's part to the submit that uses it.
constexpr Duration kLongestUpload = std::chrono::hours(1);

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
    candidates.push_back({group.ended_us, i,
                          group.row_bytes + group.output_bytes + group.snapshot_bytes +
                              (with_logs ? group.log_bytes : 0)});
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

std::vector<BlobInfo> NeedlessParts(const Inventory& inventory,
                                    const std::vector<bool>& groups_going, Time now) {
  const std::vector<BlobInfo>& parts = inventory.stock.parts;
  // One that was touched after its last user ended may be for a submit that is under way.
  const auto is_spare = [&](std::size_t part, std::int64_t last_end_us) {
    return parts[part].changed_us <= last_end_us ||
           (!inventory.stale && IsOlder(parts[part].changed_us, kLongestUpload, now));
  };
  std::vector<bool> needed(parts.size());
  std::vector<std::int64_t> last_ends(parts.size());
  for (const SnapshotStock::Snapshot& snapshot : inventory.stock.snapshots) {
    bool stays = snapshot.used_out_of_scope;
    std::int64_t last_end_us = 0;
    for (const std::size_t group : snapshot.groups) {
      stays = stays || !groups_going[group];
      last_end_us = std::max(last_end_us, inventory.groups[group].ended_us);
    }
    stays = stays || !is_spare(snapshot.parts.front(), last_end_us);
    for (const std::size_t part : snapshot.parts) {
      needed[part] = needed[part] || stays;
      last_ends[part] = std::max(last_ends[part], last_end_us);
    }
  }
  std::vector<BlobInfo> needless;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (!needed[i] && is_spare(i, last_ends[i])) needless.push_back(parts[i]);
  }
  return needless;
}

std::optional<Time> SparePartsDueTime(const SnapshotStock& stock) {
  std::vector<bool> needed(stock.parts.size());
  for (const SnapshotStock::Snapshot& snapshot : stock.snapshots) {
    if (snapshot.groups.empty() && !snapshot.used_out_of_scope) continue;
    for (const std::size_t part : snapshot.parts) needed[part] = true;
  }
  std::optional<Time> due;
  for (std::size_t i = 0; i < needed.size(); ++i) {
    const Time spare_at = FromMicros(stock.parts[i].changed_us) + kLongestUpload;
    if (!needed[i]) due = std::max(due.value_or(spare_at), spare_at);
  }
  return due;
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
  choice.snapshot_parts = NeedlessParts(inventory, going, now);
  return choice;
}

DueTimes FindDueTimes(const Inventory& inventory, const KeepLimits& limits) {
  const std::vector<bool> none_going(inventory.groups.size());
  return {DueTime(EndedGroups(inventory, limits.history_counts_logs), limits.history,
                  limits.keep_at_least),
          DueTime(JobsWithLogs(inventory, none_going), limits.logs, limits.keep_at_least),
          SparePartsDueTime(inventory.stock)};
}

}  // namespace armada
