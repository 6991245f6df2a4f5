#include "daemon/views/job_changes.h"

#include <utility>

namespace armada {
namespace {

using sqlite::Blob;
using sqlite::Row;

constexpr std::size_t kMostJobs = 20'000;

std::optional<Blob> AsBlob(const std::optional<std::string>& bytes) {
  return bytes ? std::optional(Blob{*bytes}) : std::nullopt;
}

}  // namespace

JobChanges::JobChanges(sqlite::Database& db)
    : db_(db),
      runs_(db, "runs(job, attempt, id, node, leased_us, started_us, outcome, detail)", 8) {}

StatusOr<const JobChanges::Job*> JobChanges::Read(JobNumber job) {
  ASSIGN_OR_RETURN(const Entry* entry, Load(job));
  return &entry->job;
}

StatusOr<JobChanges::Job*> JobChanges::Change(JobNumber job) {
  ASSIGN_OR_RETURN(Entry * entry, Load(job));
  entry->changed = true;
  return &entry->job;
}

StatusOr<JobChanges::Run*> JobChanges::ChangeRun(JobNumber job) {
  ASSIGN_OR_RETURN(Entry * entry, Load(job));
  return entry->run ? &*entry->run : &entry->run.emplace();
}

StatusOr<armadad::v1::RunDetail*> JobChanges::ChangeDetail(JobNumber job) {
  ASSIGN_OR_RETURN(Entry * entry, Load(job));
  Run& run = entry->run ? *entry->run : entry->run.emplace();
  if (run.detail) return &*run.detail;
  armadad::v1::RunDetail& detail = run.detail.emplace();
  if (entry->new_run) return &detail;
  RETURN_IF_ERROR(db_.Query(
      "SELECT detail FROM runs WHERE job = ? AND attempt = ?",
      [&](Row row) { detail.ParseFromString(row.String()); }, job, entry->job.attempts));
  return &detail;
}

Status JobChanges::AddRun(const armadad::log::v1::Lease& lease, std::int64_t time_us) {
  ASSIGN_OR_RETURN(Entry * entry, Load(lease.job()));
  RETURN_IF_ERROR(WriteRun(lease.job(), *entry));
  entry->changed = true;
  entry->job.attempts = lease.attempt();
  entry->new_run = {Id::FromBytes(lease.run()), lease.node(), time_us};
  return OkStatus();
}

Status JobChanges::Flush() {
  for (auto& [number, entry] : entries_) {
    RETURN_IF_ERROR(WriteRun(number, entry));
    if (!entry.changed) continue;
    const Job& job = entry.job;
    RETURN_IF_ERROR(db_.Run(
        "UPDATE jobs SET priority = ?, attempts = ?, state = ?, requeued = ?, changed_us = ?,"
        " end_reason = nullif(?, ''), skip = ?, remote = coalesce(?, remote),"
        " remote_id = coalesce(?, remote_id) WHERE number = ?",
        job.priority, job.attempts, job.state, job.requeued, job.changed_us, job.end_reason,
        job.skip, job.remote, job.remote_id, number));
  }
  entries_.clear();
  return runs_.Flush();
}

// Only a job that has not ended is changed, so its end_reason and skip need not be read.
StatusOr<JobChanges::Entry*> JobChanges::Load(JobNumber job) {
  if (const auto known = entries_.find(job); known != entries_.end()) return &known->second;
  if (entries_.size() >= kMostJobs) RETURN_IF_ERROR(Flush());
  Job loaded;
  RETURN_IF_ERROR(db_.Query(
      "SELECT job_set, priority, attempts, state, requeued, changed_us FROM jobs WHERE number = ?",
      [&](Row row) {
        loaded.job_set = row.Int();
        loaded.priority = row.Int();
        loaded.attempts = row.Int();
        loaded.state = static_cast<api::JobState>(row.Int());
        loaded.requeued = row.Int() != 0;
        loaded.changed_us = row.Int();
      },
      job));
  if (loaded.job_set == 0) {
    return Error(StatusCode::kDataLoss, "{} is damaged (job {} is missing)", db_.path(), job);
  }
  return &entries_.emplace(job, Entry{std::move(loaded)}).first->second;
}

Status JobChanges::WriteRun(JobNumber job, Entry& entry) {
  const std::optional<NewRun> added = std::exchange(entry.new_run, std::nullopt);
  if (!added && !entry.run) return OkStatus();
  const Run run = std::exchange(entry.run, std::nullopt).value_or(Run());
  const std::optional<std::string> detail =
      run.detail ? std::optional(run.detail->SerializeAsString()) : std::nullopt;
  if (added) {
    return runs_.Add(job, entry.job.attempts, Blob{added->id.Bytes()}, added->node,
                     added->leased_us, run.started_us.value_or(0), AsBlob(run.outcome),
                     AsBlob(detail));
  }
  return db_.Run(
      "UPDATE runs SET started_us = coalesce(?, started_us), outcome = coalesce(?, outcome),"
      " detail = coalesce(?, detail) WHERE job = ? AND attempt = ?",
      run.started_us, AsBlob(run.outcome), AsBlob(detail), job, entry.job.attempts);
}

}  // namespace armada
