#include "daemon/views/spark_rows.h"

namespace armada {
namespace {

using sqlite::Blob;
using sqlite::Database;
using sqlite::Row;

Status AddPlan(Database& db, const sparkv1::Plan& plan) {
  RETURN_IF_ERROR(
      db.Run("INSERT OR REPLACE INTO spark_runs VALUES"
             " (?, ?, ?, (SELECT id FROM job_sets WHERE name = ? AND queue = ?), 1, 0, NULL, ?)",
             plan.id(), plan.ident(),
             plan.token().empty() ? std::nullopt : std::optional(Blob{plan.token()}),
             plan.job_set(), plan.queue(), Blob{plan.SerializeAsString()}));
  for (int i = 1; i <= plan.tasks_size(); ++i) {
    RETURN_IF_ERROR(db.Run("INSERT OR REPLACE INTO spark_tasks VALUES (?, ?, 0, NULL)",
                           plan.id() + i, plan.id()));
  }
  return OkStatus();
}

Status SaveProgress(Database& db, const sparkv1::Progress& progress) {
  RETURN_IF_ERROR(db.Run("UPDATE spark_tasks SET state = ?, progress = ? WHERE id = ?",
                         static_cast<int>(progress.state()), Blob{progress.SerializeAsString()},
                         progress.task()));
  if (progress.state() != sparkv1::FINALIZED) return OkStatus();
  return db.Run(
      "UPDATE spark_runs SET active = EXISTS"
      " (SELECT 1 FROM spark_tasks WHERE run = spark_runs.id AND state != ?)"
      " WHERE id = (SELECT run FROM spark_tasks WHERE id = ?)",
      static_cast<int>(sparkv1::FINALIZED), progress.task());
}

}  // namespace

Status ApplySparkChange(Database& db, const std::string& bytes) {
  sparkv1::Change change;
  if (!change.ParseFromString(bytes)) {
    return Error(StatusCode::kDataLoss, "a change of a Spark run cannot be read");
  }
  switch (change.kind_case()) {
    case sparkv1::Change::kPlanned:
      return AddPlan(db, change.planned());
    case sparkv1::Change::kProgressed:
      return SaveProgress(db, change.progressed());
    case sparkv1::Change::kHalted:
      return db.Run("UPDATE spark_runs SET halt = ? WHERE id = ? AND active AND halt IS NULL",
                    Blob{change.halted().verdict().SerializeAsString()}, change.halted().run());
    case sparkv1::Change::kDeleted:
      return db.Run("UPDATE spark_runs SET deleted = 1 WHERE id = ?", change.deleted());
    case sparkv1::Change::KIND_NOT_SET:
      break;
  }
  return OkStatus();
}

Status RemoveSparkRun(Database& db, JobSetId job_set) {
  ASSIGN_OR_RETURN(const std::int64_t run,
                   db.QueryInt("SELECT max(id) FROM spark_runs WHERE job_set = ?1"
                               " AND NOT EXISTS (SELECT 1 FROM job_sets WHERE id = ?1)",
                               job_set));
  if (run == 0) return OkStatus();
  RETURN_IF_ERROR(db.Run("DELETE FROM spark_tasks WHERE run = ?", run));
  return db.Run("DELETE FROM spark_runs WHERE id = ?", run);
}

StatusOr<std::int64_t> SparkRunByIdent(Database& db, std::string_view ident) {
  return db.QueryInt("SELECT max(id) FROM spark_runs WHERE ident = ?", ident);
}

StatusOr<std::int64_t> SparkRunByToken(Database& db, std::string_view token) {
  return db.QueryInt("SELECT min(id) FROM spark_runs WHERE token = ?", Blob{token});
}

StatusOr<std::int64_t> SparkRunOfJobSet(Database& db, JobSetId job_set) {
  return db.QueryInt("SELECT max(id) FROM spark_runs WHERE job_set = ?", job_set);
}

StatusOr<std::int64_t> LastSparkId(Database& db) {
  return db.QueryInt("SELECT max(id) FROM spark_tasks");
}

StatusOr<std::optional<SparkRunRow>> FindSparkRun(Database& db, std::int64_t id) {
  std::optional<SparkRunRow> run;
  RETURN_IF_ERROR(db.Query(
      "SELECT plan, active, deleted, halt FROM spark_runs"
      " WHERE id = coalesce((SELECT run FROM spark_tasks WHERE id = ?1), ?1)",
      [&](Row row) {
        run.emplace().plan.ParseFromString(row.String());
        run->active = row.Int() != 0;
        run->deleted = row.Int() != 0;
        if (!row.SkipNull()) run->halt.emplace().ParseFromString(row.String());
      },
      id));
  if (!run) return run;
  RETURN_IF_ERROR(db.Query(
      "SELECT progress, id FROM spark_tasks WHERE run = ? ORDER BY id",
      [&](Row row) {
        run->tasks.emplace_back().ParseFromString(row.String());
        run->tasks.back().set_task(row.Int());
      },
      run->plan.id()));
  return run;
}

Status VisitSparkRuns(Database& db, std::int64_t before, std::optional<bool> active,
                      absl::FunctionRef<Status(std::int64_t, const std::string&)> visit) {
  const Status status = db.Query(
      fmt::format("SELECT spark_runs.id, queue FROM spark_runs JOIN job_sets ON job_sets.id ="
                  " job_set WHERE spark_runs.id < ? AND NOT deleted {} ORDER BY 1 DESC",
                  !active   ? ""
                  : *active ? "AND active"
                            : "AND NOT active"),
      [&](Row row) {
        const std::int64_t id = row.Int();
        return visit(id, row.String());
      },
      before);
  return absl::IsCancelled(status) ? OkStatus() : status;
}

}  // namespace armada
