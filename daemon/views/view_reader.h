#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include <google/protobuf/message_lite.h>

#include "daemon/sqlite/database.h"
#include "daemon/views/rows.h"

namespace armada {

struct JobFilter {
  std::string queue;    // Empty for any.
  std::string job_set;  // Empty for any.
  std::vector<api::JobState> states;
};

// The kNotFound for what was pruned while a call was under way.
Status PrunedError();

// Queries on one consistent state of the views. What is looked up by number must exist, or have
// existed: a job, run or job set that was pruned since gives kNotFound.
class ViewReader {
 public:
  explicit ViewReader(sqlite::Database& db) : db_(db) {}

  StatusOr<std::optional<QueueRow>> FindQueue(const std::string& name);
  StatusOr<std::vector<QueueRow>> Queues();
  // Those with a job that holds resources, pool by pool.
  StatusOr<std::vector<ActiveQueueRow>> ActiveQueues();

  // The job sets of this name, in `queue` or, if that is empty, in any.
  StatusOr<std::vector<JobSetRow>> FindJobSets(const std::string& queue, const std::string& name);
  StatusOr<JobSetRow> JobSet(JobSetId id);

  StatusOr<std::optional<SubmitRow>> FindSubmit(const std::string& id);
  StatusOr<SubmitRow> Submit(JobNumber first_job);
  // Without a folder if the submitter gave none. For the local executor alone.
  StatusOr<v1::SubmitterContext> Context(JobNumber submit);
  // A serialised api.JobSubmitRequestItem.
  StatusOr<std::string> Spec(SpecId id);
  // The same, parsed.
  Status Spec(SpecId id, google::protobuf::MessageLite& into);
  // A serialised logv1::Node.
  StatusOr<std::string> NodeDefinition(std::uint32_t id);

  StatusOr<JobRow> Job(JobNumber number);
  StatusOr<JobStartRow> JobStart(JobNumber number);
  // Nothing if `id` is unknown or malformed.
  StatusOr<std::optional<JobRow>> FindJob(std::string_view id);
  // The first job given this client id since `since_us`, of those numbered below `before`.
  StatusOr<std::optional<Id>> FindByClientId(const std::string& queue, const std::string& client_id,
                                             std::int64_t since_us, JobNumber before);
  StatusOr<std::vector<JobNumber>> FindByExternalUri(JobSetId job_set, const std::string& uri);
  // kNotFound if all of them were pruned.
  Status VisitJobs(const SubmitRow& submit,
                   absl::FunctionRef<void(JobNumber, JobSetId, api::JobState)> visit);

  // Each in order. Those of the range that are still in the history:
  StatusOr<std::vector<JobLinkRow>> Links(JobNumber first, std::uint64_t count);
  // And those that no rerun has superseded:
  StatusOr<std::vector<JobLinkRow>> LinksOfSet(JobSetId job_set, api::JobState state);
  StatusOr<std::vector<JobLinkRow>> LinksOfName(JobSetId job_set, const std::string& name);
  StatusOr<std::vector<JobLinkRow>> LinksOfArray(JobSetId job_set, JobNumber array);
  StatusOr<std::vector<JobLinkRow>> LinksOfGang(JobNumber gang, std::uint32_t cardinality);
  StatusOr<std::vector<JobLinkRow>> SkippedLinks(JobNumber hold);
  StatusOr<std::vector<JobNumber>> HoldsWithSkippedJobs();
  // A serialised logv1::JobsHeld, with only its conditions' rules and parents.
  StatusOr<std::string> HoldConditions(JobNumber hold);
  // The job's last rerun, or else the job.
  StatusOr<JobLinkRow> LatestOf(JobNumber job);
  // How many jobs the array that begins with this one was submitted with.
  StatusOr<std::int64_t> ArraySize(const JobRow& first);

  // In order. Numbers alone, so that a long listing can be read a page at a time.
  StatusOr<std::vector<JobNumber>> SelectJobs(const JobFilter& filter, std::size_t newest = 0);

  StatusOr<RunRow> Run(JobNumber job, std::uint32_t attempt);
  StatusOr<std::vector<RunRow>> Runs(JobNumber job);
  StatusOr<std::optional<RunRow>> FindRun(std::string_view id);

  StatusOr<std::vector<EventRow>> Events(JobSetId job_set, EventNumber after, std::size_t limit);
  StatusOr<EventNumber> LastEvent();

  // Every job, in order.
  Status VisitWeights(absl::FunctionRef<void(const JobWeightRow&)> visit);
  // Every spec that a job has, as Spec gives it.
  Status VisitSpecs(absl::FunctionRef<void(SpecId, std::string_view)> visit);
  // Those of a queue or, if that is empty, all.
  StatusOr<std::vector<JobSetId>> JobSetsOf(const std::string& queue);
  // The position in the log of the last prune, or 0.
  StatusOr<std::uint64_t> LastPrune();
  // For queries that only one reader has.
  sqlite::Database& db() { return db_; }

  StatusOr<std::int64_t> StoredBytes() { return db_.FileBytes(); }

 private:
  template <typename T, typename Read, typename... Values>
  StatusOr<std::vector<T>> All(std::string_view sql, const Read& read, const Values&... values);
  template <typename T, typename Read, typename... Values>
  StatusOr<std::optional<T>> AtMostOne(std::string_view sql, const Read& read,
                                       const Values&... values);
  template <typename T, typename Read, typename... Values>
  StatusOr<T> One(std::string_view sql, const Read& read, const Values&... values);
  template <typename T, typename Read, typename... Values>
  StatusOr<T> UnlessPruned(std::string_view sql, const Read& read, const Values&... values);

  sqlite::Database& db_;
};

}  // namespace armada
