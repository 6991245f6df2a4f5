#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/api/proto/armadad/log.pb.h"
#include "daemon/log/event_log.h"
#include "daemon/sqlite/database.h"
#include "daemon/views/job_changes.h"
#include "daemon/views/rows.h"
#include "daemon/views/transitions.h"

namespace armada {

namespace logv1 = ::armadad::log::v1;

// The topic that is notified when a job set has new events.
std::string JobSetTopic(const std::string& queue, const std::string& job_set);

// Writes the views' tables from the log's records. Not thread-safe.
class Projection {
 public:
  // Tables that are damaged, of another version or of another log are thrown away, to be rebuilt.
  static StatusOr<std::unique_ptr<Projection>> Open(const std::string& path,
                                                    const std::string& log_id, Position log_end);

  Position position() const { return position_; }
  sqlite::Database& db() { return *db_; }

  // Fills new tables from the log's base.
  Status Restore(LogReader& log);

  // Projects the next records, up to `through`, in one transaction of bounded size that never
  // splits records that count together. Returns the topics of the job sets that changed.
  StatusOr<std::vector<std::string>> Advance(LogReader& log, Position through,
                                             TransitionSink* sink = nullptr);

 private:
  explicit Projection(std::unique_ptr<sqlite::Database> db) : db_(std::move(db)) {}

  static StatusOr<std::unique_ptr<Projection>> OpenExisting(const std::string& path,
                                                            const std::string& log_id,
                                                            Position log_end);

  Status Apply(const logv1::Event& event);
  Status OnQueueUpserted(const logv1::QueueUpserted& event);
  Status OnNodesDeclared(const logv1::NodesDeclared& event);
  Status OnSubmitOpened(const logv1::SubmitOpened& event);
  Status OnJobsHeld(const logv1::JobsHeld& event);
  Status OnJobsSubmitted(const logv1::JobsSubmitted& event);
  Status OnJobsReprioritized(const logv1::JobsReprioritized& event);
  Status OnCancelRequested(const logv1::CancelRequested& event);
  Status OnPreemptRequested(const logv1::PreemptRequested& event);
  Status OnRunLeased(const logv1::Lease& event);
  Status OnRunStarted(const logv1::RunStarted& event);
  Status OnRunProgressed(const logv1::RunProgressed& event);
  Status OnRunEnded(const logv1::RunEnded& event);
  Status OnJobRequeued(const logv1::JobRequeued& event);
  Status OnJobsForwarded(const logv1::JobsForwarded& event);
  Status OnForwardChanged(const logv1::ForwardChanged& event);
  Status OnJobsEnded(const logv1::JobsEnded& event);
  Status OnJobsPruned(const logv1::JobsPruned& event);

  // Gives their ids.
  StatusOr<std::vector<SpecId>> StoreSpecs(const logv1::JobsSubmitted& event);
  Status Supersede(JobNumber old_job, JobNumber new_job);

  Status Requeue(JobNumber number);
  Status SetState(JobNumber number, api::JobState state);
  // Of the job's last attempt.
  Status AddRunEvent(EventRow::Kind kind, JobNumber number, std::string_view detail = {});
  Status Flush();
  Status AddEvent(JobSetId job_set, EventRow::Kind kind, JobNumber job, std::uint32_t value,
                  std::string_view requestor = {}, std::string_view detail = {});
  StatusOr<std::vector<std::string>> SaveJobSets();

  std::unique_ptr<sqlite::Database> db_;
  Position position_ = 0;

  // What is yet to be written. Nothing of it outlasts a transaction.
  struct Unwritten {
    explicit Unwritten(sqlite::Database& db);

    sqlite::BulkInsert new_specs;
    sqlite::BulkInsert new_jobs;
    sqlite::BulkInsert events;
    JobChanges jobs;
  };

  // Within one transaction:
  std::unique_ptr<Unwritten> unwritten_;
  EventNumber last_event_ = 0;
  Position record_ = 0;
  std::int64_t time_us_ = 0;
  JobNumber submit_ = 0;
  std::map<JobNumber, JobNumber> holds_;  // The hold of its jobs from this one on, or 0.
  std::map<JobSetId, std::int64_t> unfinished_changes_;
  std::vector<std::string> pruned_topics_;
};

}  // namespace armada
