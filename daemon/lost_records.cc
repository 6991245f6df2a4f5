#include "daemon/lost_records.h"

#include "core/base/files.h"
#include "core/base/text.h"
#include "daemon/sqlite/database.h"

namespace armada {

ViewsOrigin ViewsOrigin::Of(const Home& home) {
  ViewsOrigin origin;
  const auto db = sqlite::Database::Open(home.views(), sqlite::Database::Mode::kReadOnly);
  if (!db.ok()) return origin;
  const auto take = [&](sqlite::Row row) {
    origin.log_id = row.String();
    origin.position = row.Int();
  };
  (*db)->Query("SELECT log_id, position FROM source, progress", take).IgnoreError();
  return origin;
}

StatusOr<std::unique_ptr<EventLog>> OpenWholeLog(const Home& home) {
  const ViewsOrigin seen = ViewsOrigin::Of(home);  // First, as a daemon may move both on.
  ASSIGN_OR_RETURN(std::unique_ptr<EventLog> log, OpenSqliteLog(home.event_log()));
  ASSIGN_OR_RETURN(const Position end, log->FindEnd());
  // A log that was restored or recovered has another id, and is not empty.
  if (end >= seen.position || (end > 0 && log->id() != seen.log_id)) return log;
  return Error(StatusCode::kDataLoss, "{} {}, though {} was made from {}", home.event_log(),
               end == 0 ? "is missing or empty" : fmt::format("ends at record {}", end),
               home.views(), Count(seen.position, "record"));
}

}  // namespace armada
