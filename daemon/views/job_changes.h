#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/api/proto/armadad/log.pb.h"
#include "daemon/sqlite/bulk_insert.h"
#include "daemon/views/rows.h"

namespace armada {

// Gathers what one transaction does to jobs and their runs, and writes each row once. The further
// the views fall behind, the more of a job's life is in one transaction, and the less it costs.
class JobChanges {
 public:
  // The columns of a job that change as it runs.
  struct Job {
    JobSetId job_set = 0;
    std::uint32_t priority = 0;
    std::uint32_t attempts = 0;
    api::JobState state = api::QUEUED;
    bool requeued = false;
    std::int64_t changed_us = 0;
    std::string end_reason;
    std::optional<armadad::v1::Skip> skip;
    // These two are not read, and stay as they were unless they are set.
    std::optional<std::string> remote;
    std::optional<std::string> remote_id;
  };
  // What is new of a job's last run.
  struct Run {
    std::optional<std::int64_t> started_us;
    std::optional<std::string> outcome;
    std::optional<armadad::v1::RunDetail> detail;
  };

  explicit JobChanges(sqlite::Database& db);

  // Pointers last until another job is named. The job must be in the table.
  StatusOr<const Job*> Read(JobNumber job);
  StatusOr<Job*> Change(JobNumber job);
  StatusOr<Run*> ChangeRun(JobNumber job);
  // All that is known of the last run's detail.
  StatusOr<armadad::v1::RunDetail*> ChangeDetail(JobNumber job);
  Status AddRun(const armadad::log::v1::Lease& lease, std::int64_t time_us);

  // Must come before any other use of those columns, or of the table `runs`.
  Status Flush();

 private:
  struct NewRun {
    Id id;
    std::uint32_t node = 0;
    std::int64_t leased_us = 0;
  };
  struct Entry {
    Job job;
    bool changed = false;
    std::optional<NewRun> new_run;
    std::optional<Run> run;
  };

  StatusOr<Entry*> Load(JobNumber job);
  Status WriteRun(JobNumber job, Entry& entry);

  sqlite::Database& db_;
  sqlite::BulkInsert runs_;
  std::map<JobNumber, Entry> entries_;  // In the order of the tables' pages.
};

}  // namespace armada
