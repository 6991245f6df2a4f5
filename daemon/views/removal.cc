#include "daemon/views/removal.h"

#include <algorithm>
#include <map>
#include <optional>

#include "daemon/views/projection.h"
#include "daemon/views/spark_rows.h"

namespace armada {
namespace {

using sqlite::Row;

class Removal {
 public:
  Removal(sqlite::Database& db, Time now)
      : db_(db), remembered_since_us_(ToMicros(now - kClientIdLifetime)) {}

  Status RemoveJob(JobNumber number) {
    struct Facts {
      JobSetId job_set;
      std::int64_t submit;
      SpecId spec;
      std::int64_t first_event;
      std::int64_t last_event;
      bool is_rerun;
      bool keep_client_id;
    };
    std::optional<Facts> job;
    RETURN_IF_ERROR(db_.Query(
        "SELECT job_set, submit, spec, first_event,"
        " (SELECT max(number) FROM events INDEXED BY later_events_by_job"
        "  WHERE job = ?1 AND kind != 0),"
        " supersedes IS NOT NULL, client_id IS NOT NULL AND submitted_us >= ?2"
        " FROM jobs WHERE number = ?1",
        [&](Row row) {
          job = Facts{row.Int(), row.Int(),      row.Int(),     row.Int(),
                      row.Int(), row.Int() != 0, row.Int() != 0};
        },
        number, remembered_since_us_));
    if (!job) return OkStatus();

    ++spec_users_[job->spec];
    ++submit_users_[job->submit];
    if (job->is_rerun) {
      ASSIGN_OR_RETURN(
          const std::int64_t own,
          db_.QueryInt("SELECT max(first_job) FROM submits WHERE first_job <= ?", number));
      ++submit_users_[own];
    }
    last_events_[job->job_set] = std::max(last_events_[job->job_set], job->last_event);
    if (job->keep_client_id) {
      RETURN_IF_ERROR(db_.Run(
          "INSERT INTO pruned_client_ids SELECT number, jobs.id, queue, client_id, submitted_us"
          " FROM jobs JOIN job_sets ON job_sets.id = job_set WHERE number = ?",
          number));
    }
    RETURN_IF_ERROR(db_.Run("DELETE FROM events WHERE job_set = ? AND number = ?", job->job_set,
                            job->first_event));
    RETURN_IF_ERROR(db_.Run(
        "DELETE FROM events INDEXED BY later_events_by_job WHERE job = ? AND kind != 0", number));
    RETURN_IF_ERROR(db_.Run("DELETE FROM runs WHERE job = ?", number));
    return db_.Run("DELETE FROM jobs WHERE number = ?", number);
  }

  Status ReleaseSpecs() {
    for (const auto& [spec, users] : spec_users_) {
      RETURN_IF_ERROR(db_.Run("DELETE FROM specs WHERE id = ? AND users = ?", spec, users));
      RETURN_IF_ERROR(db_.Run("UPDATE specs SET users = users - ? WHERE id = ?", users, spec));
    }
    return OkStatus();
  }

  Status ReleaseSubmits() {
    for (const auto& [submit, users] : submit_users_) {
      RETURN_IF_ERROR(
          db_.Run("UPDATE submits SET users = users - ? WHERE first_job = ?", users, submit));
      ASSIGN_OR_RETURN(
          const std::int64_t unused_count,
          db_.QueryInt("SELECT job_count FROM submits WHERE first_job = ? AND users = 0", submit));
      if (unused_count == 0) continue;
      RETURN_IF_ERROR(db_.Run("DELETE FROM contexts WHERE submit = ?", submit));
      RETURN_IF_ERROR(db_.Run("DELETE FROM holds WHERE number >= ? AND number < ?", submit,
                              submit + unused_count));
      RETURN_IF_ERROR(db_.Run("DELETE FROM submits WHERE first_job = ? AND id IS NULL", submit));
    }
    return OkStatus();
  }

  Status ReleaseJobSets(std::vector<std::string>& topics) {
    for (const auto& [job_set, last_event] : last_events_) {
      RETURN_IF_ERROR(db_.Query(
          "SELECT queue, name FROM job_sets WHERE id = ?",
          [&](Row row) {
            const std::string queue = row.String();
            topics.push_back(JobSetTopic(queue, row.String()));
          },
          job_set));
      RETURN_IF_ERROR(
          db_.Run("UPDATE job_sets SET pruned_through = max(pruned_through, ?) WHERE id = ?",
                  last_event, job_set));
      RETURN_IF_ERROR(
          db_.Run("DELETE FROM job_sets WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM jobs WHERE "
                  "job_set = ?1)",
                  job_set));
      RETURN_IF_ERROR(RemoveSparkRun(db_, job_set));
    }
    return OkStatus();
  }

  Status ForgetOldIds() {
    RETURN_IF_ERROR(
        db_.Run("DELETE FROM submits WHERE users = 0 AND time_us < ?", remembered_since_us_));
    // Numbers rise with time, so this reads no more rows than it deletes.
    return db_.Run(
        "DELETE FROM pruned_client_ids WHERE number < coalesce((SELECT number"
        " FROM pruned_client_ids WHERE submitted_us >= ? ORDER BY number LIMIT 1), 1 << 62)",
        remembered_since_us_);
  }

 private:
  sqlite::Database& db_;
  const std::int64_t remembered_since_us_;
  // Of the jobs that were removed:
  std::map<SpecId, std::int64_t> spec_users_;
  std::map<std::int64_t, std::int64_t> submit_users_;
  std::map<JobSetId, std::int64_t> last_events_;
};

}  // namespace

Status RemoveJobs(sqlite::Database& db, std::span<const JobNumber> jobs, Time now,
                  std::vector<std::string>& topics) {
  Removal removal(db, now);
  for (const JobNumber job : jobs) RETURN_IF_ERROR(removal.RemoveJob(job));
  RETURN_IF_ERROR(removal.ReleaseSpecs());
  RETURN_IF_ERROR(removal.ReleaseSubmits());
  RETURN_IF_ERROR(removal.ReleaseJobSets(topics));
  return removal.ForgetOldIds();
}

}  // namespace armada
