#include "daemon/lost_records.h"

#include "core/base/text.h"
#include "daemon/views/origin.h"

namespace armada {

StatusOr<std::unique_ptr<EventLog>> OpenWholeLog(const Home& home) {
  const ViewsOrigin seen = ViewsOrigin::Of(home.views());  // First, as a daemon may move both on.
  ASSIGN_OR_RETURN(std::unique_ptr<EventLog> log, OpenSqliteLog(home.event_log()));
  ASSIGN_OR_RETURN(const Position end, log->FindEnd());
  // A log that was restored or recovered has another id, and is not empty.
  if (end >= seen.position || (end > 0 && log->id() != seen.log_id)) return log;
  return Error(StatusCode::kDataLoss, "{} {}, though {} was made from {}", home.event_log(),
               end == 0 ? "is missing or empty" : fmt::format("ends at record {}", end),
               home.views(), Count(seen.position, "record"));
}

}  // namespace armada
