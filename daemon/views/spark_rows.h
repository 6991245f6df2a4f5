#pragma once

// The tables of Spark runs. A run's rows go when the last job of its job set is pruned.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/api/proto/armadad/spark.pb.h"
#include "daemon/sqlite/database.h"
#include "daemon/views/rows.h"

namespace armada {

namespace sparkv1 = ::armadad::spark::v1;

struct SparkRunRow {
  sparkv1::Plan plan;
  std::vector<sparkv1::Progress> tasks;  // As the plan has them.
  std::optional<sparkv1::Verdict> halt;
  bool active = false;  // A task is not finalized.
  bool deleted = false;
};

Status ApplySparkChange(sqlite::Database& db, const std::string& bytes);
// Unless the job set is still there.
Status RemoveSparkRun(sqlite::Database& db, JobSetId job_set);

// Each gives a run's id, or 0.
StatusOr<std::int64_t> SparkRunByIdent(sqlite::Database& db, std::string_view ident);
StatusOr<std::int64_t> SparkRunByToken(sqlite::Database& db, std::string_view token);
StatusOr<std::int64_t> SparkRunOfJobSet(sqlite::Database& db, JobSetId job_set);
// The highest of any run or task.
StatusOr<std::int64_t> LastSparkId(sqlite::Database& db);

// By its own id, or a task's.
StatusOr<std::optional<SparkRunRow>> FindSparkRun(sqlite::Database& db, std::int64_t id);

// Those below `before` that are not deleted, the newest first, until `visit` returns kCancelled.
Status VisitSparkRuns(sqlite::Database& db, std::int64_t before, std::optional<bool> active,
                      absl::FunctionRef<Status(std::int64_t id, const std::string& queue)> visit);

}  // namespace armada
