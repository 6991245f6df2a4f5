#include "daemon/lookout/job_table.h"

#include <algorithm>
#include <utility>

#include "daemon/lookout/spec_texts.pb.h"

namespace armada {
namespace {

constexpr JobNumber kLastJob = std::numeric_limits<std::int64_t>::max();
// Changed jobs that are this close are read in one query.
constexpr JobNumber kWidestGap = 8;
constexpr std::size_t kMostSpecColumns = 10;
constexpr std::size_t kLongestText = 1024;  // Every name of a job set fits.

bool Unfinished(const JobFacts& job) { return !HasEnded(static_cast<api::JobState>(job.state)); }

std::int64_t UnlessZero(std::int64_t number) { return number != 0 ? number : kNoNumber; }

}  // namespace

void TextTable::Set(std::uint32_t key, std::string_view text) {
  if (key >= spans_.size()) spans_.resize(key + 1);
  text = text.substr(0, kLongestText);
  // Neighbours are often alike.
  if (key > 0 && (*this)[key - 1] == text) {
    spans_[key] = spans_[key - 1];
    return;
  }
  spans_[key] = {bytes_.size(), text.size()};
  bytes_ += text;
}

Status JobTable::Refresh(ViewReader& views) {
  ASSIGN_OR_RETURN(const EventNumber last_event, views.LastEvent());
  ASSIGN_OR_RETURN(const std::uint64_t last_prune, views.LastPrune());
  if (last_prune != last_prune_ || last_event < last_event_) *this = {};
  nodes_.reset();
  if (spec_columns_.size() > kMostSpecColumns) spec_columns_.clear();
  if (last_event == last_event_) return OkStatus();
  if (jobs_.empty()) {
    ASSIGN_OR_RETURN(spec_base_, views.db().QueryInt("SELECT min(id) FROM specs"));
    ASSIGN_OR_RETURN(const std::size_t count, views.db().QueryInt("SELECT count(*) FROM jobs"));
    jobs_.reserve(count + (count / 8));
  }

  ASSIGN_OR_RETURN(const std::vector<JobNumber> changed, FindChanged(views));
  for (std::size_t first = 0, last = 0; first < changed.size(); first = ++last) {
    while (last + 1 < changed.size() && changed[last + 1] <= changed[last] + kWidestGap) ++last;
    RETURN_IF_ERROR(LoadJobs(views, changed[first], changed[last]));
  }
  RETURN_IF_ERROR(LoadJobs(views, jobs_.empty() ? 0 : jobs_.back().number + 1, kLastJob));
  last_event_ = last_event;
  last_prune_ = last_prune;
  return OkStatus();
}

// Of those that are loaded, in order.
StatusOr<std::vector<JobNumber>> JobTable::FindChanged(ViewReader& views) const {
  std::vector<JobNumber> changed;
  for (const SetState& set : sets_) {
    if (set.unfinished == 0) continue;
    RETURN_IF_ERROR(views.db().Query(
        "SELECT job FROM events WHERE job_set = ? AND number > ? AND job <= ?",
        [&](sqlite::Row row) { changed.push_back(row.Int()); }, set.id, last_event_,
        jobs_.back().number));
  }
  std::ranges::sort(changed);
  return changed;
}

Status JobTable::LoadJobs(ViewReader& views, JobNumber first, JobNumber last) {
  std::size_t at = LowerBound(first);
  // The last that were looked up, which the next job mostly shares.
  std::pair<JobSetId, std::uint32_t> set(-1, 0);
  std::pair<std::int64_t, std::uint32_t> submit(-1, 0);
  RETURN_IF_ERROR(views.db().Query(
      "SELECT number, submitted_us, changed_us, job_set, submit, spec, priority, attempts, state,"
      " requeued, superseded_by, supersedes FROM jobs WHERE number BETWEEN ? AND ? ORDER BY number",
      [&](sqlite::Row row) {
        JobFacts job{.number = static_cast<JobNumber>(row.Int()),
                     .submitted_us = row.Int(),
                     .changed_us = row.Int()};
        if (const JobSetId id = row.Int(); std::exchange(set.first, id) != id) {
          ASSIGN_OR_RETURN(set.second, SetKey(views, id));
        }
        if (const std::int64_t id = row.Int(); std::exchange(submit.first, id) != id) {
          ASSIGN_OR_RETURN(submit.second, OwnerKey(views, id));
        }
        job.job_set = set.second;
        job.owner = submit.second;
        job.spec = static_cast<std::uint32_t>(row.Int() - spec_base_);
        job.priority = static_cast<std::uint32_t>(row.Int());
        job.attempts = static_cast<std::uint32_t>(row.Int());
        job.state = static_cast<std::uint8_t>(row.Int());
        job.requeued = row.Int() != 0;
        job.superseded = row.Int() != 0;
        // The one change to a job that has ended, and it has no event.
        if (const auto old = static_cast<JobNumber>(row.Int()); old != 0) {
          const std::size_t found = LowerBound(old);
          if (found < jobs_.size() && jobs_[found].number == old) jobs_[found].superseded = true;
        }

        if (Unfinished(job)) ++sets_[job.job_set].unfinished;
        if (at == jobs_.size()) {
          jobs_.push_back(job);
        } else if (const JobFacts old = std::exchange(jobs_[at], job); Unfinished(old)) {
          --sets_[old.job_set].unfinished;
        }
        ++at;
        return OkStatus();
      },
      first, last));
  return has_runs_ ? LoadRuns(views, first, last) : OkStatus();
}

Status JobTable::LoadRuns(ViewReader& views, JobNumber first, JobNumber last) {
  runs_.resize(jobs_.size());
  std::size_t at = LowerBound(first);
  for (std::size_t each = at; each < jobs_.size() && jobs_[each].number <= last; ++each) {
    runs_[each] = {};
  }
  v1::Outcome outcome;
  return views.db().Query(
      "SELECT job, attempt, node, started_us, outcome FROM runs WHERE job BETWEEN ? AND ?"
      " ORDER BY job",
      [&](sqlite::Row row) {
        const auto number = static_cast<JobNumber>(row.Int());
        while (at < jobs_.size() && jobs_[at].number < number) ++at;
        if (at == jobs_.size() || row.Int() != jobs_[at].attempts || jobs_[at].requeued) return;
        RunFacts& run = runs_[at];
        run.node = static_cast<std::uint32_t>(row.Int()) + 1;  // That of a remote's run becomes 0.
        run.started_us = UnlessZero(row.Int());
        const std::string_view bytes = row.Bytes();
        if (bytes.empty() ||
            !outcome.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
          return;
        }
        run.ended_us = outcome.ended_us();
        run.peak_memory_bytes = UnlessZero(outcome.peak_memory_bytes());
        run.cpu_time_us = UnlessZero(outcome.cpu_time_us());
        if (outcome.has_exit_code()) run.exit_code = outcome.exit_code();
      },
      first, last);
}

StatusOr<std::uint32_t> JobTable::SetKey(ViewReader& views, JobSetId id) {
  const auto [entry, added] = set_keys_.try_emplace(id, static_cast<std::uint32_t>(sets_.size()));
  if (added) {
    ASSIGN_OR_RETURN(const JobSetRow set, views.JobSet(id));
    sets_.push_back({id});
    queues_.Set(entry->second, set.queue);
    set_names_.Set(entry->second, set.name);
  }
  return entry->second;
}

StatusOr<std::uint32_t> JobTable::OwnerKey(ViewReader& views, JobNumber submit) {
  ASSIGN_OR_RETURN(const SubmitRow row, views.Submit(submit));
  const auto [entry, added] = owner_keys_.try_emplace(row.owner, owners_.size());
  if (added) owners_.Set(entry->second, row.owner);
  return entry->second;
}

StatusOr<const std::vector<RunFacts>*> JobTable::Runs(ViewReader& views) {
  if (!std::exchange(has_runs_, true)) RETURN_IF_ERROR(LoadRuns(views, 0, kLastJob));
  return &runs_;
}

StatusOr<const TextTable*> JobTable::SpecTexts(ViewReader& views, SpecText kind,
                                               const std::string& key) {
  SpecColumn& column = spec_columns_[{kind, key}];
  armadad::lookout::SpecTexts spec;
  const auto text_in = [&](std::string_view bytes) -> std::string_view {
    if (kind == SpecText::kName) return bytes;
    if (!spec.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return {};
    if (kind == SpecText::kNamespace) return spec.namespace_();
    for (const auto& annotation : spec.annotations()) {
      if (annotation.key() == key) return annotation.value();
    }
    return {};
  };
  RETURN_IF_ERROR(views.db().Query(
      kind == SpecText::kName ? "SELECT id, name FROM specs WHERE id > ? ORDER BY id"
                              : "SELECT id, item FROM specs WHERE id > ? ORDER BY id",
      [&](sqlite::Row row) {
        column.loaded_through = row.Int();
        column.texts.Set(static_cast<std::uint32_t>(column.loaded_through - spec_base_),
                         text_in(row.Bytes()));
      },
      SpecId{column.loaded_through}));
  return &column.texts;
}

StatusOr<const JobTable::NodeTexts*> JobTable::Nodes(ViewReader& views) {
  if (nodes_) return &*nodes_;
  NodeTexts& nodes = nodes_.emplace();
  RETURN_IF_ERROR(views.db().Query("SELECT id, name, executor, pool FROM nodes ORDER BY id",
                                   [&](sqlite::Row row) {
                                     const auto key = static_cast<std::uint32_t>(row.Int()) + 1;
                                     nodes.names.Set(key, row.Bytes());
                                     nodes.executors.Set(key, row.Bytes());
                                     nodes.pools.Set(key, row.Bytes());
                                   }));
  return &nodes;
}

std::size_t JobTable::LowerBound(JobNumber number) const {
  return std::ranges::lower_bound(jobs_, number, {}, &JobFacts::number) - jobs_.begin();
}

}  // namespace armada
