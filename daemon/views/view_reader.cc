#include "daemon/views/view_reader.h"

#include <algorithm>
#include <utility>

#include "core/base/names.h"
#include "core/base/text.h"

namespace armada {
namespace {

using sqlite::Blob;
using sqlite::Row;

// Each list of columns stands beside the function that reads it.

#define SELECT_QUEUES \
  "SELECT name, priority_factor, cordoned, definition, retry_policies FROM queues "
QueueRow ReadQueue(Row row) {
  QueueRow queue{row.String(), row.Real(), row.Int() != 0, row.String()};
  for (const std::string_view name : Split(row.Bytes(), '\n')) {
    if (!name.empty()) queue.retry_policies.emplace_back(name);
  }
  return queue;
}

#define SELECT_JOB_SETS "SELECT id, queue, name, unfinished, pruned_through FROM job_sets "
JobSetRow ReadJobSet(Row row) {
  return {row.Int(), row.String(), row.String(), static_cast<std::uint64_t>(row.Int()),
          static_cast<EventNumber>(row.Int())};
}

#define SELECT_SUBMITS "SELECT first_job, job_count, owner, from_network FROM submits "
SubmitRow ReadSubmit(Row row) {
  return {static_cast<JobNumber>(row.Int()), static_cast<std::uint64_t>(row.Int()), row.String(),
          row.Int() != 0};
}

std::optional<v1::Outcome> ReadOutcome(std::string_view bytes) {
  v1::Outcome outcome;
  if (bytes.empty() || !outcome.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return std::nullopt;
  }
  return outcome;
}

v1::RunDetail ReadDetail(std::string_view bytes) {
  v1::RunDetail detail;
  if (!bytes.empty()) detail.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  return detail;
}

std::optional<Id> ReadId(std::string_view bytes) {
  return bytes.empty() ? std::nullopt : std::optional(Id::FromBytes(bytes));
}

// What an armadad calls its own executor would mislead here.
template <typename Place>
void ReadRemotePlace(const v1::RunDetail& detail, Place& place) {
  if (!detail.has_remote()) return;
  const v1::RunDetail::Remote& remote = detail.remote();
  const bool has_own_name = !remote.cluster().empty() && remote.cluster() != kLocalExecutor;
  place.executor = has_own_name ? remote.cluster() : remote.name();
  place.node = remote.node();
  if constexpr (requires { place.pool; }) place.pool = remote.pool();
}

#define SELECT_JOBS                                                                             \
  "SELECT number, jobs.id, job_set, queue, job_sets.name, submit, spec, specs.name, client_id," \
  " state, priority, attempts, submitted_us, changed_us, cancelled_us, cancel_user,"            \
  " cancel_reason, end_reason, requeued, started_us, outcome, skip, array_first, array_index,"  \
  " array_item, (SELECT id FROM jobs AS old WHERE old.number = jobs.supersedes),"               \
  " (SELECT id FROM jobs AS new WHERE new.number = jobs.superseded_by), executor, nodes.name, " \
  "remote, remote_id, detail FROM jobs"                                                         \
  " JOIN job_sets ON job_sets.id = job_set JOIN specs ON specs.id = spec"                       \
  " LEFT JOIN runs ON job = number AND attempt = attempts AND NOT requeued"                     \
  " LEFT JOIN nodes ON nodes.id = node "
JobRow ReadJob(Row row) {
  JobRow job{.number = static_cast<JobNumber>(row.Int()),
             .id = Id::FromBytes(row.Bytes()),
             .job_set_id = row.Int(),
             .queue = row.String(),
             .job_set = row.String(),
             .submit = static_cast<JobNumber>(row.Int()),
             .spec = row.Int(),
             .name = row.String(),
             .client_id = row.String(),
             .state = static_cast<api::JobState>(row.Int()),
             .priority = static_cast<std::uint32_t>(row.Int()),
             .attempts = static_cast<std::uint32_t>(row.Int()),
             .submitted_us = row.Int(),
             .changed_us = row.Int(),
             .cancelled_us = row.Int(),
             .cancel_user = row.String(),
             .cancel_reason = row.String(),
             .end_reason = row.String(),
             .requeued = row.Int() != 0,
             .started_us = row.Int(),
             .outcome = ReadOutcome(row.Bytes()),
             .skip = static_cast<v1::Skip>(row.Int()),
             .array = static_cast<JobNumber>(row.Int()),
             .array_index = static_cast<std::uint32_t>(row.Int()),
             .array_item = row.String(),
             .supersedes = ReadId(row.Bytes()),
             .superseded_by = ReadId(row.Bytes()),
             .executor = row.String(),
             .node = row.String(),
             .remote = row.String(),
             .remote_id = row.String()};
  const v1::RunDetail detail = ReadDetail(row.Bytes());
  job.waiting = detail.waiting();
  ReadRemotePlace(detail, job);
  return job;
}

#define SELECT_LINKS                                                                          \
  "SELECT number, id, state, skip, job_set, submit, spec, priority, array_first, gang, hold," \
  " supersedes, superseded_by FROM jobs "
JobLinkRow ReadLink(Row row) {
  return {.number = static_cast<JobNumber>(row.Int()),
          .id = Id::FromBytes(row.Bytes()),
          .state = static_cast<api::JobState>(row.Int()),
          .skip = static_cast<v1::Skip>(row.Int()),
          .job_set = row.Int(),
          .submit = static_cast<JobNumber>(row.Int()),
          .spec = row.Int(),
          .priority = static_cast<std::uint32_t>(row.Int()),
          .array = static_cast<JobNumber>(row.Int()),
          .gang = static_cast<JobNumber>(row.Int()),
          .hold = static_cast<JobNumber>(row.Int()),
          .supersedes = static_cast<JobNumber>(row.Int()),
          .superseded_by = static_cast<JobNumber>(row.Int())};
}
#define CURRENT_OF_SET "INDEXED BY jobs_by_set WHERE job_set = ?1 AND superseded_by IS NULL "

#define SELECT_RUNS                                                                     \
  "SELECT runs.id, job, attempt, name, executor, pool, leased_us, started_us, outcome," \
  " preempt_user, preempt_reason, detail FROM runs LEFT JOIN nodes ON nodes.id = node "
RunRow ReadRun(Row row) {
  RunRow run{.id = Id::FromBytes(row.Bytes()),
             .job = static_cast<JobNumber>(row.Int()),
             .attempt = static_cast<std::uint32_t>(row.Int()),
             .node = row.String(),
             .executor = row.String(),
             .pool = row.String(),
             .leased_us = row.Int(),
             .started_us = row.Int(),
             .outcome = ReadOutcome(row.Bytes()),
             .preempt_user = row.String(),
             .preempt_reason = row.String(),
             .detail = ReadDetail(row.Bytes())};
  ReadRemotePlace(run.detail, run);
  return run;
}

#define SELECT_EVENTS "SELECT number, kind, job, time_us, value, requestor, detail FROM events "
EventRow ReadEvent(Row row) {
  return {.number = static_cast<EventNumber>(row.Int()),
          .kind = static_cast<EventRow::Kind>(row.Int()),
          .job = static_cast<JobNumber>(row.Int()),
          .time_us = row.Int(),
          .value = static_cast<std::uint32_t>(row.Int()),
          .requestor = row.String(),
          .detail = row.String()};
}

std::string ReadString(Row row) { return row.String(); }
std::int64_t ReadInt(Row row) { return row.Int(); }

// Only numbers and fixed text go into the statement, and few different ones.
std::string SelectionSql(const JobFilter& filter) {
  std::vector<api::JobState> states = filter.states;
  std::ranges::sort(states);
  states.erase(std::unique(states.begin(), states.end()), states.end());

  // Jobs that have not ended are few beside history, so their states make the better index.
  const bool live = !states.empty() && std::ranges::none_of(states, HasEnded);
  const bool in_sets = !filter.queue.empty() || !filter.job_set.empty();
  std::string sql = "SELECT number FROM jobs";
  if (live) {
    sql += " INDEXED BY jobs_by_state";
  } else if (in_sets) {
    sql += " INDEXED BY jobs_by_set";
  }
  sql += " WHERE 1";
  if (!states.empty()) {
    sql += " AND state IN (-1";
    for (const api::JobState state : states) sql += fmt::format(",{}", static_cast<int>(state));
    sql += ")";
  }
  if (in_sets) {
    sql += " AND job_set IN (SELECT id FROM job_sets WHERE (?1 = '' OR queue = ?1)";
    sql += filter.job_set.empty() ? ")" : " AND name = ?2)";
  }
  return sql + " ORDER BY number DESC LIMIT ?3";
}

}  // namespace

Status PrunedError() {
  return NotFound("a job was pruned from the history while this was under way");
}

template <typename T, typename Read, typename... Values>
StatusOr<std::vector<T>> ViewReader::All(std::string_view sql, const Read& read,
                                         const Values&... values) {
  std::vector<T> rows;
  RETURN_IF_ERROR(db_.Query(sql, [&](Row row) { rows.push_back(read(row)); }, values...));
  return rows;
}

template <typename T, typename Read, typename... Values>
StatusOr<std::optional<T>> ViewReader::AtMostOne(std::string_view sql, const Read& read,
                                                 const Values&... values) {
  std::optional<T> found;
  RETURN_IF_ERROR(db_.Query(sql, [&](Row row) { found = read(row); }, values...));
  return found;
}

template <typename T, typename Read, typename... Values>
StatusOr<T> ViewReader::One(std::string_view sql, const Read& read, const Values&... values) {
  ASSIGN_OR_RETURN(std::optional<T> found, AtMostOne<T>(sql, read, values...));
  if (found) return *std::move(found);
  return Error(StatusCode::kDataLoss, "{} is damaged (a row is missing)", db_.path());
}

template <typename T, typename Read, typename... Values>
StatusOr<T> ViewReader::UnlessPruned(std::string_view sql, const Read& read,
                                     const Values&... values) {
  ASSIGN_OR_RETURN(std::optional<T> found, AtMostOne<T>(sql, read, values...));
  if (found) return *std::move(found);
  return PrunedError();
}

StatusOr<std::optional<QueueRow>> ViewReader::FindQueue(const std::string& name) {
  return AtMostOne<QueueRow>(SELECT_QUEUES "WHERE name = ?", ReadQueue, name);
}

StatusOr<std::vector<QueueRow>> ViewReader::Queues() {
  return All<QueueRow>(SELECT_QUEUES "ORDER BY name", ReadQueue);
}

StatusOr<std::vector<ActiveQueueRow>> ViewReader::ActiveQueues() {
  return All<ActiveQueueRow>(
      "SELECT DISTINCT pool, queue FROM jobs INDEXED BY jobs_by_state"
      " JOIN job_sets ON job_sets.id = job_set JOIN runs ON job = number AND attempt = attempts"
      " JOIN nodes ON nodes.id = node WHERE state IN (?, ?, ?) ORDER BY queue",
      [](Row row) { return ActiveQueueRow{row.String(), row.String()}; }, api::LEASED, api::PENDING,
      api::RUNNING);
}

StatusOr<std::vector<JobSetRow>> ViewReader::FindJobSets(const std::string& queue,
                                                         const std::string& name) {
  return All<JobSetRow>(SELECT_JOB_SETS "WHERE name = ?2 AND (?1 = '' OR queue = ?1)", ReadJobSet,
                        queue, name);
}

StatusOr<JobSetRow> ViewReader::JobSet(JobSetId id) {
  return UnlessPruned<JobSetRow>(SELECT_JOB_SETS "WHERE id = ?", ReadJobSet, id);
}

StatusOr<std::optional<SubmitRow>> ViewReader::FindSubmit(const std::string& id) {
  return AtMostOne<SubmitRow>(SELECT_SUBMITS "WHERE id = ?", ReadSubmit, id);
}

StatusOr<SubmitRow> ViewReader::Submit(JobNumber first_job) {
  return One<SubmitRow>(SELECT_SUBMITS "WHERE first_job = ?", ReadSubmit, first_job);
}

StatusOr<v1::SubmitterContext> ViewReader::Context(JobNumber submit) {
  ASSIGN_OR_RETURN(const std::string bytes,
                   One<std::string>("SELECT body FROM submits LEFT JOIN contexts"
                                    " ON submit = first_job WHERE first_job = ?",
                                    ReadString, submit));
  v1::SubmitterContext context;
  if (context.ParseFromString(bytes)) return context;
  return Error(StatusCode::kDataLoss, "{} is damaged (a submit cannot be read)", db_.path());
}

StatusOr<std::string> ViewReader::Spec(SpecId id) {
  return One<std::string>("SELECT item FROM specs WHERE id = ?", ReadString, id);
}

Status ViewReader::Spec(SpecId id, google::protobuf::MessageLite& into) {
  ASSIGN_OR_RETURN(const std::string bytes, Spec(id));
  if (into.ParseFromString(bytes)) return OkStatus();
  return absl::DataLossError("a job's spec cannot be read");
}

StatusOr<std::string> ViewReader::NodeDefinition(std::uint32_t id) {
  return One<std::string>("SELECT definition FROM nodes WHERE id = ?", ReadString, id);
}

StatusOr<JobRow> ViewReader::Job(JobNumber number) {
  return UnlessPruned<JobRow>(SELECT_JOBS "WHERE number = ?", ReadJob, number);
}

StatusOr<JobStartRow> ViewReader::JobStart(JobNumber number) {
  return UnlessPruned<JobStartRow>(
      "SELECT id, job_set, submit, spec, array_first, array_index, array_item FROM jobs"
      " WHERE number = ?",
      [](Row row) {
        JobStartRow job{Id::FromBytes(row.Bytes()), row.Int(), static_cast<JobNumber>(row.Int()),
                        row.Int()};
        if (row.Int() == 0) return job;
        job.array_index = static_cast<std::uint32_t>(row.Int());
        job.array_item = row.String();
        return job;
      },
      number);
}

StatusOr<std::optional<JobRow>> ViewReader::FindJob(std::string_view id) {
  const std::optional<Id> parsed = Id::FromUlid(id);
  if (!parsed) return std::nullopt;
  return AtMostOne<JobRow>(SELECT_JOBS "WHERE jobs.id = ?", ReadJob, Blob{parsed->Bytes()});
}

StatusOr<std::optional<Id>> ViewReader::FindByClientId(const std::string& queue,
                                                       const std::string& client_id,
                                                       std::int64_t since_us, JobNumber before) {
  const auto read = [](Row row) { return Id::FromBytes(row.Bytes()); };
  StatusOr<std::optional<Id>> pruned = AtMostOne<Id>(
      "SELECT id FROM pruned_client_ids INDEXED BY pruned_by_client_id"
      " WHERE client_id = ? AND queue = ? AND submitted_us >= ? AND number < ?"
      " ORDER BY number LIMIT 1",
      read, client_id, queue, since_us, before);
  if (!pruned.ok() || pruned->has_value()) return pruned;
  return AtMostOne<Id>(
      "SELECT jobs.id FROM jobs INDEXED BY jobs_by_client_id"
      " JOIN job_sets ON job_sets.id = job_set"
      " WHERE client_id = ? AND queue = ? AND submitted_us >= ? AND number < ?"
      " ORDER BY number LIMIT 1",
      read, client_id, queue, since_us, before);
}

StatusOr<std::vector<JobNumber>> ViewReader::FindByExternalUri(JobSetId job_set,
                                                               const std::string& uri) {
  return All<JobNumber>(
      "SELECT number FROM jobs INDEXED BY jobs_by_uri WHERE external_uri = ? AND job_set = ?",
      ReadInt, uri, job_set);
}

Status ViewReader::VisitJobs(const SubmitRow& submit,
                             absl::FunctionRef<void(JobNumber, JobSetId, api::JobState)> visit) {
  bool any = false;
  RETURN_IF_ERROR(db_.Query(
      "SELECT number, job_set, state FROM jobs WHERE number >= ? AND number < ?",
      [&](Row row) {
        any = true;
        const JobNumber number = row.Int();
        const JobSetId job_set = row.Int();
        visit(number, job_set, static_cast<api::JobState>(row.Int()));
      },
      submit.first_job, submit.first_job + submit.job_count));
  return any ? OkStatus() : PrunedError();
}

StatusOr<std::vector<JobLinkRow>> ViewReader::Links(JobNumber first, std::uint64_t count) {
  return All<JobLinkRow>(SELECT_LINKS "WHERE number >= ? AND number < ? ORDER BY number", ReadLink,
                         first, first + count);
}

StatusOr<std::vector<JobLinkRow>> ViewReader::LinksOfSet(JobSetId job_set, api::JobState state) {
  return All<JobLinkRow>(SELECT_LINKS CURRENT_OF_SET "AND state = ?2 ORDER BY number", ReadLink,
                         job_set, state);
}

StatusOr<std::vector<JobLinkRow>> ViewReader::LinksOfName(JobSetId job_set,
                                                          const std::string& name) {
  return All<JobLinkRow>(SELECT_LINKS CURRENT_OF_SET
                         "AND (SELECT name FROM specs WHERE specs.id = spec) = ?2 ORDER BY number",
                         ReadLink, job_set, name);
}

StatusOr<std::vector<JobLinkRow>> ViewReader::LinksOfArray(JobSetId job_set, JobNumber array) {
  return All<JobLinkRow>(SELECT_LINKS CURRENT_OF_SET
                         "AND number >= ?2 AND array_first = ?2 ORDER BY number",
                         ReadLink, job_set, array);
}

StatusOr<std::vector<JobLinkRow>> ViewReader::LinksOfGang(JobNumber gang,
                                                          std::uint32_t cardinality) {
  return All<JobLinkRow>(SELECT_LINKS
                         "WHERE number >= ?1 AND gang = ?1 AND superseded_by IS NULL"
                         " ORDER BY number LIMIT ?2",
                         ReadLink, gang, cardinality);
}

StatusOr<std::vector<JobLinkRow>> ViewReader::SkippedLinks(JobNumber hold) {
  return All<JobLinkRow>(SELECT_LINKS
                         "WHERE hold = ? AND skip != 0 AND superseded_by IS NULL ORDER BY number",
                         ReadLink, hold);
}

StatusOr<std::vector<JobNumber>> ViewReader::HoldsWithSkippedJobs() {
  return All<JobNumber>(
      "SELECT DISTINCT hold FROM jobs INDEXED BY jobs_skipped"
      " WHERE skip != 0 AND superseded_by IS NULL",
      ReadInt);
}

StatusOr<std::string> ViewReader::HoldConditions(JobNumber hold) {
  return One<std::string>("SELECT conditions FROM holds WHERE number = ?", ReadString, hold);
}

StatusOr<JobLinkRow> ViewReader::LatestOf(JobNumber job) {
  while (true) {
    ASSIGN_OR_RETURN(const JobLinkRow link,
                     One<JobLinkRow>(SELECT_LINKS "WHERE number = ?", ReadLink, job));
    if (link.superseded_by == 0) return link;
    job = link.superseded_by;
  }
}

StatusOr<std::int64_t> ViewReader::ArraySize(const JobRow& first) {
  ASSIGN_OR_RETURN(const SubmitRow submit, Submit(first.submit));
  return db_.QueryInt(
      "SELECT max(number) - ?1 + 1 FROM jobs WHERE number >= ?1 AND number < ?2"
      " AND array_first = ?1",
      first.number, submit.first_job + submit.job_count);
}

StatusOr<std::vector<JobNumber>> ViewReader::SelectJobs(const JobFilter& filter,
                                                        std::size_t newest) {
  ASSIGN_OR_RETURN(std::vector<JobNumber> numbers,
                   All<JobNumber>(SelectionSql(filter), ReadInt, filter.queue, filter.job_set,
                                  newest == 0 ? -1 : static_cast<std::int64_t>(newest)));
  std::ranges::reverse(numbers);
  return numbers;
}

StatusOr<RunRow> ViewReader::Run(JobNumber job, std::uint32_t attempt) {
  return UnlessPruned<RunRow>(SELECT_RUNS "WHERE job = ? AND attempt = ?", ReadRun, job, attempt);
}

StatusOr<std::vector<RunRow>> ViewReader::Runs(JobNumber job) {
  return All<RunRow>(SELECT_RUNS "WHERE job = ? ORDER BY attempt", ReadRun, job);
}

StatusOr<std::optional<RunRow>> ViewReader::FindRun(std::string_view id) {
  const std::optional<Id> parsed = Id::FromUuid(id);
  if (!parsed) return std::nullopt;
  return AtMostOne<RunRow>(SELECT_RUNS "WHERE runs.id = ?", ReadRun, Blob{parsed->Bytes()});
}

StatusOr<std::vector<EventRow>> ViewReader::Events(JobSetId job_set, EventNumber after,
                                                   std::size_t limit) {
  return All<EventRow>(SELECT_EVENTS "WHERE job_set = ? AND number > ? ORDER BY number LIMIT ?",
                       ReadEvent, job_set, after, limit);
}

StatusOr<EventNumber> ViewReader::LastEvent() {
  return One<EventNumber>("SELECT last_event FROM progress", ReadInt);
}

Status ViewReader::VisitWeights(absl::FunctionRef<void(const JobWeightRow&)> visit) {
  // The constants are about what a job's rows take, with their events and indexes, and a run's.
  return db_.Query(
      "SELECT number, jobs.id, job_set, jobs.submit, state, changed_us,"
      " 250 + 250 * attempts + coalesce(length(array_item), 0) + length(item) / specs.users"
      " + coalesce((length(body) + 2500) / submits.users, 0) FROM jobs"
      " CROSS JOIN specs ON specs.id = spec CROSS JOIN submits ON first_job = jobs.submit"
      " LEFT JOIN contexts ON contexts.submit = jobs.submit ORDER BY number",
      [&](Row row) {
        visit({.number = static_cast<JobNumber>(row.Int()),
               .id = Id::FromBytes(row.Bytes()),
               .job_set = row.Int(),
               .submit = static_cast<JobNumber>(row.Int()),
               .ended = HasEnded(static_cast<api::JobState>(row.Int())),
               .changed_us = row.Int(),
               .bytes = row.Int()});
      });
}

Status ViewReader::VisitSpecs(absl::FunctionRef<void(SpecId, std::string_view)> visit) {
  return db_.Query("SELECT id, item FROM specs", [&](Row row) {
    const SpecId id = row.Int();
    visit(id, row.Bytes());
  });
}

StatusOr<std::vector<JobSetId>> ViewReader::JobSetsOf(const std::string& queue) {
  return All<JobSetId>("SELECT id FROM job_sets WHERE ?1 = '' OR queue = ?1", ReadInt, queue);
}

StatusOr<std::uint64_t> ViewReader::LastPrune() {
  return One<std::uint64_t>("SELECT last_prune FROM progress", ReadInt);
}

}  // namespace armada
