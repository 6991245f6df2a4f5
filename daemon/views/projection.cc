#include "daemon/views/projection.h"

#include <iterator>
#include <optional>
#include <utility>

#include "daemon/logging/logging.h"
#include "daemon/views/archive.h"
#include "daemon/views/removal.h"
#include "daemon/views/schema.h"
#include "daemon/views/spark_rows.h"
#include "daemon/views/transition_counter.h"

namespace armada {
namespace {

using sqlite::Blob;
using sqlite::Database;
using sqlite::Row;
using Kind = EventRow::Kind;

constexpr std::uint32_t kNodeOfRemoteRuns = ~std::uint32_t{0};  // It has no row.
constexpr std::size_t kBytesPerTransaction = std::size_t{4} << 20U;

std::optional<std::string_view> NullIfEmpty(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

std::optional<JobNumber> NullIfZero(JobNumber number) {
  return number == 0 ? std::nullopt : std::optional(number);
}

}  // namespace

std::string JobSetTopic(const std::string& queue, const std::string& job_set) {
  return queue + '\0' + job_set;
}

StatusOr<std::unique_ptr<Projection>> Projection::Open(const std::string& path,
                                                       const std::string& log_id,
                                                       Position log_end) {
  StatusOr<std::unique_ptr<Projection>> existing = OpenExisting(path, log_id, log_end);
  if (!absl::IsDataLoss(existing.status()) && !absl::IsFailedPrecondition(existing.status())) {
    return existing;
  }
  LogWarning("rebuilding the views from the log: {}", Message(existing.status()));
  Database::Remove(path);
  return OpenExisting(path, log_id, log_end);
}

StatusOr<std::unique_ptr<Projection>> Projection::OpenExisting(const std::string& path,
                                                               const std::string& log_id,
                                                               Position log_end) {
  ASSIGN_OR_RETURN(auto db, Database::Open(path, Database::Mode::kRebuildable));
  RETURN_IF_ERROR(db->Migrate(kViewMigrations));
  std::string followed;
  Position position = 0;
  // A restore that was cut short leaves no progress.
  RETURN_IF_ERROR(db->Query("SELECT log_id, position FROM source LEFT JOIN progress", [&](Row row) {
    followed = row.String();
    position = row.Int();
  }));
  if (followed.empty()) {
    RETURN_IF_ERROR(db->Run("UPDATE source SET log_id = ?", log_id));
  } else if (followed != log_id || position > log_end) {
    return FailedPrecondition("{} was made from another log", path);
  }
  std::unique_ptr<Projection> projection(new Projection(std::move(db)));
  projection->position_ = position;
  return projection;
}

Projection::Unwritten::Unwritten(Database& db)
    : new_specs(db, "specs", 4),
      new_jobs(db,
               "jobs(number, id, job_set, submit, spec, client_id, external_uri, state, priority,"
               " attempts, submitted_us, changed_us, gang, hold, array_first, array_index,"
               " array_item, first_event)",
               18),
      events(db, "events", 8),
      jobs(db) {}

Status Projection::Restore(LogReader& log) {
  RETURN_IF_ERROR(db_->Run("DELETE FROM progress"));
  RETURN_IF_ERROR(log.ReadBase(BasePart::kHistory,
                               [&](std::string_view part) { return ImportHistory(part, *db_); }));
  ASSIGN_OR_RETURN(position_, db_->QueryInt("SELECT position FROM progress"));
  return OkStatus();
}

StatusOr<std::vector<std::string>> Projection::Advance(LogReader& log, Position through,
                                                       TransitionSink* sink) {
  Position reached = position_;
  std::vector<std::string> topics;
  unfinished_changes_.clear();
  pruned_topics_.clear();
  unwritten_ = std::make_unique<Unwritten>(*db_);
  TransitionCounter counter(*db_, unwritten_->jobs);
  RETURN_IF_ERROR(db_->Transact([&]() -> Status {
    ASSIGN_OR_RETURN(last_event_, db_->QueryInt("SELECT last_event FROM progress"));
    std::size_t bytes = 0;
    logv1::Record record;
    Status read = log.Read(position_, through, [&](Position at, std::string_view body) {
      if (!record.ParseFromArray(body.data(), static_cast<int>(body.size()))) {
        return Error(StatusCode::kDataLoss, "record {} of the log cannot be read", at);
      }
      time_us_ = record.time_us();
      record_ = at;
      const bool counted = sink != nullptr && sink->Wants(at);
      for (const logv1::Event& event : record.events()) {
        if (counted) RETURN_IF_ERROR(counter.Count(event, time_us_));
        RETURN_IF_ERROR(Apply(event));
      }
      reached = at;
      bytes += body.size();
      const bool enough = bytes >= kBytesPerTransaction && !record.continued();
      return enough ? absl::CancelledError() : OkStatus();
    });
    if (!read.ok() && !absl::IsCancelled(read)) return read;
    RETURN_IF_ERROR(Flush());
    ASSIGN_OR_RETURN(topics, SaveJobSets());
    return db_->Run("UPDATE progress SET position = ?, last_event = ?", reached, last_event_);
  }));
  position_ = reached;
  if (sink != nullptr) sink->Add(counter.transitions());
  return topics;
}

Status Projection::Apply(const logv1::Event& event) {
  switch (event.kind_case()) {
    case logv1::Event::kQueueUpserted:
      return OnQueueUpserted(event.queue_upserted());
    case logv1::Event::kQueueDeleted:
      return db_->Run("DELETE FROM queues WHERE name = ?", event.queue_deleted().name());
    case logv1::Event::kNodesDeclared:
      return OnNodesDeclared(event.nodes_declared());
    case logv1::Event::kSubmitOpened:
      return OnSubmitOpened(event.submit_opened());
    case logv1::Event::kJobsHeld:
      return OnJobsHeld(event.jobs_held());
    case logv1::Event::kJobsSubmitted:
      return OnJobsSubmitted(event.jobs_submitted());
    case logv1::Event::kJobsReprioritized:
      return OnJobsReprioritized(event.jobs_reprioritized());
    case logv1::Event::kCancelRequested:
      return OnCancelRequested(event.cancel_requested());
    case logv1::Event::kPreemptRequested:
      return OnPreemptRequested(event.preempt_requested());
    case logv1::Event::kRunLeased:
      return OnRunLeased(event.run_leased());
    case logv1::Event::kRunStarted:
      return OnRunStarted(event.run_started());
    case logv1::Event::kRunProgressed:
      return OnRunProgressed(event.run_progressed());
    case logv1::Event::kRunEnded:
      return OnRunEnded(event.run_ended());
    case logv1::Event::kJobRequeued:
      return OnJobRequeued(event.job_requeued());
    case logv1::Event::kJobsEnded:
      return OnJobsEnded(event.jobs_ended());
    case logv1::Event::kJobsPruned:
      return OnJobsPruned(event.jobs_pruned());
    case logv1::Event::kJobsForwarded:
      return OnJobsForwarded(event.jobs_forwarded());
    case logv1::Event::kForwardChanged:
      return OnForwardChanged(event.forward_changed());
    case logv1::Event::kSparkChanged:
      return ApplySparkChange(*db_, event.spark_changed());
    case logv1::Event::kRemoteSetSaved:
    case logv1::Event::kHoldLifted:
    case logv1::Event::kEpochStarted:
    case logv1::Event::kLeasedAhead:
    case logv1::Event::kLeaseRevoked:
    case logv1::Event::kRetryPolicyUpserted:
    case logv1::Event::kRetryPolicyDeleted:
    case logv1::Event::kCordonChanged:
    case logv1::Event::kJoinTokenIssued:
    case logv1::Event::kJoinTokenRevoked:
    case logv1::Event::kLogMoved:
    case logv1::Event::KIND_NOT_SET:
      break;
  }
  return OkStatus();
}

Status Projection::OnQueueUpserted(const logv1::QueueUpserted& event) {
  std::string retry_policies;  // A line for each.
  for (const std::string& name : event.retry_policies())
    retry_policies.append(name).push_back('\n');
  return db_->Run(
      "INSERT INTO queues VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE"
      " SET priority_factor = ?2, cordoned = ?3, definition = coalesce(?4, definition),"
      " retry_policies = ?5",
      event.name(), event.priority_factor(), event.cordoned(),
      event.has_definition() ? std::optional(Blob{event.definition()}) : std::nullopt,
      retry_policies);
}

Status Projection::OnNodesDeclared(const logv1::NodesDeclared& event) {
  for (const logv1::Node& node : event.nodes()) {
    RETURN_IF_ERROR(db_->Run("INSERT OR REPLACE INTO nodes VALUES (?, ?, ?, ?, ?)", node.id(),
                             node.name(), event.executor(), node.pool(),
                             Blob{node.SerializeAsString()}));
  }
  return OkStatus();
}

Status Projection::OnSubmitOpened(const logv1::SubmitOpened& event) {
  submit_ = event.first_job();
  holds_.clear();
  if (event.has_context()) {
    RETURN_IF_ERROR(db_->Run("INSERT INTO contexts VALUES (?, ?)", submit_,
                             Blob{event.context().SerializeAsString()}));
  }
  return db_->Run("INSERT INTO submits VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?2)", submit_,
                  event.job_count(), NullIfEmpty(event.submit_id()), event.owner(),
                  event.from_network(), time_us_);
}

Status Projection::OnJobsHeld(const logv1::JobsHeld& event) {
  if (event.conditions().empty()) return OkStatus();
  for (const logv1::JobsHeld::Block& block : event.blocks()) {
    holds_.try_emplace(block.jobs().first() + block.jobs().count(), 0);
    holds_[block.jobs().first()] = event.number();
  }
  logv1::JobsHeld kept;
  for (const logv1::JobsHeld::Condition& condition : event.conditions()) {
    logv1::JobsHeld::Condition& copy = *kept.add_conditions();
    copy.set_rule(condition.rule());
    *copy.mutable_parents() = condition.parents();
  }
  return db_->Run("INSERT INTO holds VALUES (?, ?)", event.number(),
                  Blob{kept.SerializeAsString()});
}

StatusOr<std::vector<SpecId>> Projection::StoreSpecs(const logv1::JobsSubmitted& event) {
  std::vector<int> users(event.specs_size());
  for (const logv1::JobsSubmitted::Job& job : event.jobs()) ++users.at(job.spec());
  ASSIGN_OR_RETURN(SpecId last, db_->QueryInt("SELECT max(id) FROM specs"));
  std::vector<SpecId> ids(event.specs_size());
  for (int i = 0; i < event.specs_size(); ++i) {
    const logv1::JobsSubmitted::Spec& spec = event.specs(i);
    if (spec.same_as() == 0) {
      ids[i] = ++last;
      RETURN_IF_ERROR(unwritten_->new_specs.Add(last, users[i], spec.name(), Blob{spec.item()}));
      continue;
    }
    RETURN_IF_ERROR(unwritten_->jobs.Read(spec.same_as()).status());
    ASSIGN_OR_RETURN(ids[i],
                     db_->QueryInt("SELECT spec FROM jobs WHERE number = ?", spec.same_as()));
    RETURN_IF_ERROR(db_->Run("UPDATE specs SET users = users + ? WHERE id = ?", users[i], ids[i]));
  }
  RETURN_IF_ERROR(unwritten_->new_specs.Flush());
  return ids;
}

Status Projection::Supersede(JobNumber old_job, JobNumber new_job) {
  RETURN_IF_ERROR(unwritten_->jobs.Read(old_job).status());
  RETURN_IF_ERROR(unwritten_->new_jobs.Flush());
  RETURN_IF_ERROR(db_->Run(
      "UPDATE jobs SET (supersedes, submit, array_first, array_index, array_item) ="
      " (SELECT number, submit, array_first, array_index, array_item FROM jobs WHERE number = ?1)"
      " WHERE number = ?2",
      old_job, new_job));
  RETURN_IF_ERROR(
      db_->Run("UPDATE submits SET users = users + 1"
               " WHERE first_job = (SELECT submit FROM jobs WHERE number = ?)",
               old_job));
  return db_->Run("UPDATE jobs SET superseded_by = ?2 WHERE number = ?1", old_job, new_job);
}

Status Projection::OnJobsSubmitted(const logv1::JobsSubmitted& event) {
  // A set takes the number of its first job, so that none ever gets the id of one that was pruned.
  RETURN_IF_ERROR(db_->Run("INSERT OR IGNORE INTO job_sets VALUES (?, ?, ?, 0, 0)",
                           event.first_job(), event.job_set(), event.queue()));
  ASSIGN_OR_RETURN(const JobSetId job_set,
                   db_->QueryInt("SELECT id FROM job_sets WHERE name = ? AND queue = ?",
                                 event.job_set(), event.queue()));
  unfinished_changes_[job_set] += event.jobs_size();

  ASSIGN_OR_RETURN(const std::vector<SpecId> specs, StoreSpecs(event));
  const Id first_id = Id::FromBytes(event.first_id());
  for (int i = 0; i < event.jobs_size(); ++i) {
    const logv1::JobsSubmitted::Job& job = event.jobs(i);
    const JobNumber number = event.first_job() + i;
    const auto next_hold = holds_.upper_bound(number);
    RETURN_IF_ERROR(unwritten_->new_jobs.Add(
        number, Blob{(first_id + i).Bytes()}, job_set, submit_, specs.at(job.spec()),
        NullIfEmpty(job.client_id()),
        NullIfEmpty(event.specs(static_cast<int>(job.spec())).external_uri()), api::QUEUED,
        job.priority(), 0, time_us_, time_us_, NullIfZero(job.gang().number()),
        NullIfZero(next_hold == holds_.begin() ? 0 : std::prev(next_hold)->second),
        NullIfZero(job.has_array_index() ? number - job.array_position() : 0), job.array_index(),
        job.array_item().empty() ? std::nullopt : std::optional(Blob{job.array_item()}),
        last_event_ + 1));
    if (job.supersedes() != 0) RETURN_IF_ERROR(Supersede(job.supersedes(), number));
    RETURN_IF_ERROR(AddEvent(job_set, Kind::kSubmitted, number, job.priority()));
  }
  return unwritten_->new_jobs.Flush();
}

Status Projection::OnJobsReprioritized(const logv1::JobsReprioritized& event) {
  for (const JobNumber number : event.jobs()) {
    ASSIGN_OR_RETURN(JobChanges::Job * job, unwritten_->jobs.Change(number));
    const bool same = std::exchange(job->priority, event.priority()) == event.priority();
    RETURN_IF_ERROR(AddEvent(job->job_set, same ? Kind::kPriorityUnchanged : Kind::kReprioritized,
                             number, event.priority(), event.requestor()));
  }
  return OkStatus();
}

Status Projection::OnCancelRequested(const logv1::CancelRequested& event) {
  const bool concluded = event.has_ends_as();  // To clients that is no cancel.
  for (const JobNumber job : event.jobs()) {
    RETURN_IF_ERROR(db_->Run(
        "UPDATE jobs SET cancelled_us = ?, cancel_user = ?, cancel_reason = ? WHERE number = ?",
        concluded ? 0 : time_us_, event.requestor(), event.reason(), job));
    if (!event.in_bulk() && !concluded) RETURN_IF_ERROR(AddRunEvent(Kind::kCancelRequested, job));
  }
  return OkStatus();
}

Status Projection::OnPreemptRequested(const logv1::PreemptRequested& event) {
  if (!event.for_job().empty()) return OkStatus();
  RETURN_IF_ERROR(unwritten_->jobs.Flush());
  for (const JobNumber number : event.jobs()) {
    ASSIGN_OR_RETURN(const JobChanges::Job* job, unwritten_->jobs.Read(number));
    RETURN_IF_ERROR(db_->Run(
        "UPDATE runs SET preempt_user = ?, preempt_reason = ? WHERE job = ? AND attempt = ?",
        event.requestor(), event.reason(), number, job->attempts));
    if (!event.in_bulk()) RETURN_IF_ERROR(AddRunEvent(Kind::kPreemptRequested, number));
  }
  return OkStatus();
}

Status Projection::OnRunLeased(const logv1::Lease& event) {
  RETURN_IF_ERROR(unwritten_->jobs.AddRun(event, time_us_));
  RETURN_IF_ERROR(SetState(event.job(), api::LEASED));
  return AddRunEvent(Kind::kLeased, event.job());
}

Status Projection::OnRunStarted(const logv1::RunStarted& event) {
  ASSIGN_OR_RETURN(JobChanges::Run * run, unwritten_->jobs.ChangeRun(event.job()));
  run->started_us = event.started_us();
  ASSIGN_OR_RETURN(const JobChanges::Job* job, unwritten_->jobs.Read(event.job()));
  const Kind kind = job->state == api::PENDING ? Kind::kRunning : Kind::kStarted;
  RETURN_IF_ERROR(SetState(event.job(), api::RUNNING));
  return AddRunEvent(kind, event.job());
}

// An executor repeats all that it knows whenever it connects, so only a change is an event.
Status Projection::OnRunProgressed(const logv1::RunProgressed& event) {
  ASSIGN_OR_RETURN(const JobChanges::Job* job, unwritten_->jobs.Read(event.job()));
  ASSIGN_OR_RETURN(v1::RunDetail * known, unwritten_->jobs.ChangeDetail(event.job()));
  const v1::RunDetail& news = event.detail();
  if (news.has_remote()) known->mutable_remote()->MergeFrom(news.remote());
  if (!news.pod_uid().empty()) known->set_pod_uid(news.pod_uid());
  if (!news.pod_uid().empty() && job->state == api::LEASED) {
    RETURN_IF_ERROR(SetState(event.job(), api::PENDING));
    RETURN_IF_ERROR(AddRunEvent(Kind::kPending, event.job()));
  }
  const auto note = [&](Kind kind, bool given, const auto& copy) -> Status {
    if (!given) return OkStatus();
    v1::RunDetail before;
    v1::RunDetail after;
    copy(*known, before);
    copy(news, after);
    const std::string bytes = after.SerializeAsString();
    if (bytes == before.SerializeAsString()) return OkStatus();
    copy(news, *known);
    return AddRunEvent(kind, event.job(), bytes);
  };
  using Detail = v1::RunDetail;
  RETURN_IF_ERROR(note(Kind::kWaiting, news.has_waiting(),
                       [](const Detail& from, Detail& to) { to.set_waiting(from.waiting()); }));
  RETURN_IF_ERROR(note(Kind::kIngress, !news.ingress().empty(), [](const Detail& from, Detail& to) {
    *to.mutable_ingress() = from.ingress();
  }));
  return note(Kind::kUsage, news.has_usage(),
              [](const Detail& from, Detail& to) { *to.mutable_usage() = from.usage(); });
}

Status Projection::OnRunEnded(const logv1::RunEnded& event) {
  ASSIGN_OR_RETURN(JobChanges::Run * run, unwritten_->jobs.ChangeRun(event.job()));
  run->outcome = event.outcome().SerializeAsString();
  return OkStatus();
}

Status Projection::OnJobRequeued(const logv1::JobRequeued& event) {
  ASSIGN_OR_RETURN(JobChanges::Job * job, unwritten_->jobs.Change(event.job()));
  if (event.shape().has_route()) job->remote = job->remote_id = "";
  return Requeue(event.job());
}

Status Projection::Requeue(JobNumber number) {
  RETURN_IF_ERROR(SetState(number, api::QUEUED));
  return AddRunEvent(Kind::kRequeued, number);
}

Status Projection::OnJobsForwarded(const logv1::JobsForwarded& event) {
  for (const JobNumber number : event.jobs()) {
    ASSIGN_OR_RETURN(JobChanges::Job * job, unwritten_->jobs.Change(number));
    job->remote = event.remote();
  }
  return OkStatus();
}

Status Projection::OnForwardChanged(const logv1::ForwardChanged& event) {
  if (!event.remote_id().empty()) {
    ASSIGN_OR_RETURN(JobChanges::Job * job, unwritten_->jobs.Change(event.job()));
    job->remote_id = event.remote_id();
  }
  if (event.requeued()) return Requeue(event.job());
  if (!event.has_leased()) return OkStatus();
  logv1::Lease lease;
  lease.set_job(event.job());
  lease.set_run(event.leased().id());
  lease.set_node(kNodeOfRemoteRuns);
  lease.set_attempt(event.leased().attempt());
  RETURN_IF_ERROR(OnRunLeased(lease));
  ASSIGN_OR_RETURN(v1::RunDetail * detail, unwritten_->jobs.ChangeDetail(event.job()));
  *detail = event.leased().detail();
  return OkStatus();
}

Status Projection::OnJobsEnded(const logv1::JobsEnded& event) {
  for (const JobNumber number : event.jobs()) {
    RETURN_IF_ERROR(SetState(number, event.state()));
    ASSIGN_OR_RETURN(JobChanges::Job * job, unwritten_->jobs.Change(number));
    job->end_reason = event.reason();
    job->skip = event.skip();
    --unfinished_changes_[job->job_set];
    RETURN_IF_ERROR(AddRunEvent(Kind::kEnded, number));
  }
  return OkStatus();
}

Status Projection::OnJobsPruned(const logv1::JobsPruned& event) {
  RETURN_IF_ERROR(Flush());
  RETURN_IF_ERROR(db_->Run("UPDATE progress SET last_prune = ?", record_));
  const std::vector<JobNumber> jobs(event.jobs().begin(), event.jobs().end());
  return RemoveJobs(*db_, jobs, FromMicros(time_us_), pruned_topics_);
}

Status Projection::SetState(JobNumber number, api::JobState state) {
  ASSIGN_OR_RETURN(JobChanges::Job * job, unwritten_->jobs.Change(number));
  job->state = state;
  job->changed_us = time_us_;
  if (state == api::QUEUED || state == api::LEASED) job->requeued = state == api::QUEUED;
  return OkStatus();
}

Status Projection::AddRunEvent(Kind kind, JobNumber number, std::string_view detail) {
  ASSIGN_OR_RETURN(const JobChanges::Job* job, unwritten_->jobs.Read(number));
  return AddEvent(job->job_set, kind, number, job->attempts, {}, detail);
}

Status Projection::AddEvent(JobSetId job_set, Kind kind, JobNumber job, std::uint32_t value,
                            std::string_view requestor, std::string_view detail) {
  unfinished_changes_.try_emplace(job_set);
  return unwritten_->events.Add(job_set, ++last_event_, kind, job, time_us_, value,
                                NullIfEmpty(requestor),
                                detail.empty() ? std::nullopt : std::optional(Blob{detail}));
}

Status Projection::Flush() {
  RETURN_IF_ERROR(unwritten_->jobs.Flush());
  return unwritten_->events.Flush();
}

StatusOr<std::vector<std::string>> Projection::SaveJobSets() {
  std::vector<std::string> topics = std::exchange(pruned_topics_, {});
  for (const auto& [job_set, change] : unfinished_changes_) {
    if (change != 0) {
      RETURN_IF_ERROR(db_->Run("UPDATE job_sets SET unfinished = unfinished + ? WHERE id = ?",
                               change, job_set));
    }
    RETURN_IF_ERROR(db_->Query(
        "SELECT queue, name FROM job_sets WHERE id = ?",
        [&](Row row) {
          const std::string queue = row.String();
          topics.push_back(JobSetTopic(queue, row.String()));
        },
        job_set));
  }
  return topics;
}

}  // namespace armada
