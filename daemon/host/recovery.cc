#include "daemon/host/recovery.h"

#include <algorithm>
#include <utility>

#include "core/engine/journal.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

constexpr std::size_t kChangesPerSnapshot = 50'000;

Status Parse(std::string_view bytes, google::protobuf::MessageLite& message) {
  if (message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return OkStatus();
  return Error(StatusCode::kDataLoss, "the event log holds a record that cannot be read");
}

Status RestorePart(JobDb& db, std::string_view bytes) {
  logv1::SnapshotPart part;
  RETURN_IF_ERROR(Parse(bytes, part));
  db.Restore(part);
  return OkStatus();
}

StatusOr<Recovered> Restore(LogReader& log, Position latest_snapshot) {
  ASSIGN_OR_RETURN(const Position base, log.FindBase());
  Recovered state;
  const StatusOr<Position> snapshot = log.ReadSnapshot(
      base, latest_snapshot, [&](std::string_view bytes) { return RestorePart(state.db, bytes); });
  if (absl::IsDataLoss(snapshot.status())) {
    LogWarning("replaying the whole log: {}", Message(snapshot.status()));
  } else {
    ASSIGN_OR_RETURN(state.position, snapshot);
  }
  if (state.position != 0) return state;
  return RestoreBase(log);
}

StatusOr<Recovered> Replay(const EventLog& log, Position end, Position latest_snapshot) {
  Recovered state;
  ASSIGN_OR_RETURN(const std::unique_ptr<LogReader> reader, log.NewReader());
  RETURN_IF_ERROR(reader->Frozen([&] {
    ASSIGN_OR_RETURN(state, Restore(*reader, latest_snapshot));
    if (state.position > end)
      return Error(StatusCode::kDataLoss, "the event log has lost its last records");
    return CatchUp(*reader, end, state);
  }));
  return state;
}

}  // namespace

StatusOr<Recovered> Recover(EventLog& log) {
  ASSIGN_OR_RETURN(const Position end, log.FindEnd());
  return Replay(log, end, kAnyPosition);
}

StatusOr<Recovered> RecoverAt(const EventLog& log, Position position) {
  return Replay(log, position, position);
}

StatusOr<Recovered> RecoverLive(EventLog& log) {
  while (true) {
    ASSIGN_OR_RETURN(const Position end, log.FindEnd());
    StatusOr<Recovered> state = RecoverAt(log, end);
    if (!absl::IsDataLoss(state.status())) return state;
    ASSIGN_OR_RETURN(const std::unique_ptr<LogReader> reader, log.NewReader());
    ASSIGN_OR_RETURN(const Position base, reader->FindBase());
    if (base <= end) return state;
  }
}

StatusOr<Recovered> RestoreBase(LogReader& log) {
  Recovered state;
  ASSIGN_OR_RETURN(state.position, log.FindBase());
  RETURN_IF_ERROR(log.ReadBase(
      BasePart::kState, [&](std::string_view bytes) { return RestorePart(state.db, bytes); }));
  return state;
}

Status CatchUp(LogReader& log, Position end, Recovered& state) {
  logv1::Record record;
  return log.Read(state.position, end, [&](Position position, std::string_view bytes) {
    RETURN_IF_ERROR(Parse(bytes, record));
    for (const logv1::Event& event : record.events()) {
      state.db.Apply(event, FromMicros(record.time_us()));
      state.changes_replayed += CountChanges(event);
    }
    state.position = position;
    return OkStatus();
  });
}

Status VerifyBase(LogReader& log) {
  for (const BasePart kind : {BasePart::kState, BasePart::kHistory}) {
    RETURN_IF_ERROR(log.ReadBase(kind, [](std::string_view) { return OkStatus(); }));
  }
  return OkStatus();
}

bool IsSnapshotDue(std::size_t changes, const JobDb& db) {
  return changes > std::max(kChangesPerSnapshot, 2 * db.jobs().size());
}

}  // namespace armada
