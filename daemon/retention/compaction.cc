#include "daemon/retention/compaction.h"

#include <memory>
#include <vector>

#include "daemon/host/recovery.h"

namespace armada {
namespace {

// A base is compressed, and has neither the views' indexes nor their slack.
constexpr std::int64_t kViewBytesPerBaseByte = 8;

Status WriteBase(EventLog& log, Views& views, const std::stop_token& stop) {
  std::int64_t view_bytes = 0;
  RETURN_IF_ERROR(views.Read([&](ViewReader& reader) {
    ASSIGN_OR_RETURN(view_bytes, reader.StoredBytes());
    return OkStatus();
  }));
  ASSIGN_OR_RETURN(const std::unique_ptr<BaseWriter> base,
                   log.NewBase(view_bytes / kViewBytesPerBaseByte));
  ASSIGN_OR_RETURN(const Position position, views.Export([&](std::string_view part) {
    return stop.stop_requested() ? absl::CancelledError() : base->Add(BasePart::kHistory, part);
  }));

  // From the log, since the engine is ahead of the views and must not wait for this.
  ASSIGN_OR_RETURN(const Recovered state, RecoverAt(log, position));
  const std::vector<std::string> parts = state.db.Snapshot();
  for (const std::string& part : parts) RETURN_IF_ERROR(base->Add(BasePart::kState, part));
  RETURN_IF_ERROR(base->Commit(position));
  // A second copy, for MendBase. The daemon can do without it.
  log.SaveSnapshot(position, parts).IgnoreError();
  return OkStatus();
}

StatusOr<bool> MendIfDamaged(const std::string& log_path, const std::string& views_path) {
  ASSIGN_OR_RETURN(const std::unique_ptr<EventLog> log, OpenSqliteLog(log_path));
  ASSIGN_OR_RETURN(const std::unique_ptr<LogReader> reader, log->NewReader());
  if (const Status verdict = VerifyBase(*reader); !absl::IsDataLoss(verdict)) return false;
  ASSIGN_OR_RETURN(const Recovered state, Recover(*log));
  ASSIGN_OR_RETURN(const std::unique_ptr<Views> views,
                   Views::Open(views_path, *log, state.position));
  RETURN_IF_ERROR(CompactLog(*log, *views, {}));
  return true;
}

}  // namespace

Status CompactLog(EventLog& log, Views& views, const std::stop_token& stop) {
  Status status = WriteBase(log, views, stop);
  status.Update(log.Shrink(stop));  // After a failure, this erases the unfinished base.
  return status;
}

StatusOr<bool> MendBase(const std::string& log_path, const std::string& views_path) {
  StatusOr<bool> mended = MendIfDamaged(log_path, views_path);
  if (absl::IsDataLoss(mended.status())) return false;
  return mended;
}

}  // namespace armada
