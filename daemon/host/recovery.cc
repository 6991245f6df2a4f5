#include "daemon/host/recovery.h"

#include <cerrno>
#include <cstdio>
#include <limits>
#include <utility>

#include <spdlog/spdlog.h>

#include "core/base/text.h"
#include "core/engine/engine.h"
#include "core/os/system.h"
#include "daemon/sqlite/database.h"

namespace armada {
namespace {

constexpr Position kAnyPosition = std::numeric_limits<std::int64_t>::max();

Status Parse(std::string_view bytes, google::protobuf::MessageLite& message) {
  if (message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return OkStatus();
  return Error(StatusCode::kDataLoss, "the event log holds a record that cannot be read");
}

// Returns the position that `db` is then at.
StatusOr<Position> Restore(LogReader& log, Position latest_snapshot, JobDb& db) {
  logv1::SnapshotPart part;
  const auto restore = [&](std::string_view bytes) {
    RETURN_IF_ERROR(Parse(bytes, part));
    db.Restore(part);
    return OkStatus();
  };
  ASSIGN_OR_RETURN(const Position base, log.FindBase());
  StatusOr<Position> snapshot = log.ReadSnapshot(base, latest_snapshot, restore);
  if (absl::IsDataLoss(snapshot.status())) {
    spdlog::warn("replaying the whole log: {}", Message(snapshot.status()));
  } else if (!snapshot.ok() || *snapshot != 0) {
    return snapshot;
  }
  db = {};
  RETURN_IF_ERROR(log.ReadBase(BasePart::kState, restore));
  return base;
}

StatusOr<Recovered> Replay(const EventLog& log, Position end, Position latest_snapshot) {
  Recovered state{.position = end};
  ASSIGN_OR_RETURN(const std::unique_ptr<LogReader> reader, log.NewReader());
  RETURN_IF_ERROR(reader->Frozen([&] {
    ASSIGN_OR_RETURN(const Position start, Restore(*reader, latest_snapshot, state.db));
    if (start > end) return Error(StatusCode::kDataLoss, "the event log has lost its last records");
    logv1::Record record;
    return reader->Read(start, end, [&](Position, std::string_view bytes) {
      RETURN_IF_ERROR(Parse(bytes, record));
      for (const logv1::Event& event : record.events()) {
        state.db.Apply(event, FromMicros(record.time_us()));
        state.changes_replayed += CountChanges(event);
      }
      return OkStatus();
    });
  }));
  return state;
}

// Returns the base's position.
StatusOr<Position> CopyBase(LogReader& from, EventLog& to) {
  RETURN_IF_ERROR(VerifyBase(from));
  ASSIGN_OR_RETURN(const Position position, from.FindBase());
  ASSIGN_OR_RETURN(const std::unique_ptr<BaseWriter> base, to.NewBase(0));
  for (const BasePart kind : {BasePart::kState, BasePart::kHistory}) {
    RETURN_IF_ERROR(
        from.ReadBase(kind, [&](std::string_view part) { return base->Add(kind, part); }));
  }
  RETURN_IF_ERROR(base->Commit(position));
  return to.FindEnd();
}

// Copies the base, and then whole groups of records until the first that cannot be read.
Status CopyIntactRecords(const std::string& from, EventLog& to) {
  constexpr std::size_t kRecordsPerAppend = 1000;
  std::vector<std::string> records;
  std::size_t whole = 0;
  Status written;
  const auto flush = [&] {
    written = to.Append(std::span(records).first(whole)).status();
    records.clear();
    whole = 0;
    return written;
  };

  StatusOr<std::unique_ptr<LogReader>> reader = OpenSqliteLogReader(from);
  Status read = reader.status();
  if (reader.ok()) {
    // Without the base, only a log that still has its first record is of any use.
    const StatusOr<Position> base = CopyBase(**reader, to);
    if (!absl::IsDataLoss(base.status())) RETURN_IF_ERROR(base.status());
    logv1::Record record;
    read = (*reader)->Read(base.value_or(0), kAnyPosition, [&](Position, std::string_view body) {
      RETURN_IF_ERROR(Parse(body, record));
      records.emplace_back(body);
      if (record.continued()) return OkStatus();
      whole = records.size();
      return whole < kRecordsPerAppend ? OkStatus() : flush();
    });
  }
  RETURN_IF_ERROR(written);
  return absl::IsDataLoss(read) ? flush() : read;
}

// Everything from the start, as a rebuild of the views would read it.
Status Verify(const std::string& path) {
  ASSIGN_OR_RETURN(const std::unique_ptr<EventLog> log, OpenSqliteLog(path));
  ASSIGN_OR_RETURN(const Recovered state, Recover(*log));
  ASSIGN_OR_RETURN(const std::unique_ptr<LogReader> reader, log->NewReader());
  RETURN_IF_ERROR(VerifyBase(*reader));
  ASSIGN_OR_RETURN(const Position base, reader->FindBase());
  return reader->Read(base, state.position, [](Position, std::string_view) { return OkStatus(); });
}

Status Move(const std::string& from, const std::string& to) {
  for (const char* suffix : {"-wal", "-shm", ""}) {
    if (rename((from + suffix).c_str(), (to + suffix).c_str()) != 0 && errno != ENOENT) {
      return SystemError(errno, "cannot move the event log");
    }
  }
  return OkStatus();
}

}  // namespace

StatusOr<Recovered> Recover(EventLog& log) {
  ASSIGN_OR_RETURN(const Position end, log.FindEnd());
  return Replay(log, end, kAnyPosition);
}

StatusOr<Recovered> RecoverAt(const EventLog& log, Position position) {
  return Replay(log, position, position);
}

Status VerifyBase(LogReader& log) {
  for (const BasePart kind : {BasePart::kState, BasePart::kHistory}) {
    RETURN_IF_ERROR(log.ReadBase(kind, [](std::string_view) { return OkStatus(); }));
  }
  return OkStatus();
}

StatusOr<std::string> Salvage(const std::string& path) {
  Status verdict = Verify(path);
  if (verdict.ok()) return fmt::format("{} is sound; nothing was changed.", path);
  if (!absl::IsDataLoss(verdict)) return verdict;

  const std::string draft = path + ".new";
  sqlite::Database::Remove(draft);
  Position kept = 0;
  std::size_t abandoned = 0;
  {
    ASSIGN_OR_RETURN(const std::unique_ptr<EventLog> log, OpenSqliteLog(draft));
    RETURN_IF_ERROR(CopyIntactRecords(path, *log));
    ASSIGN_OR_RETURN(Recovered state, Recover(*log));
    kept = state.position;
    abandoned = state.db.jobs().size();
    Engine engine(std::move(state.db), MakeFairScheduler(), RandomSeed());
    engine.SetTime(Now());
    engine.AbandonJobs("lost: the event log was damaged, so whether the job ran is not known");
    RETURN_IF_ERROR(log->Append(engine.TakeOutput().records).status());
  }

  const std::string old = fmt::format("{}.damaged-{}", path, ToMicros(Now()) / 1'000'000);
  RETURN_IF_ERROR(Move(path, old));
  RETURN_IF_ERROR(Move(draft, path));
  return fmt::format(
      "Kept the first {} of the event log; what followed the damage is gone.\n"
      "{} had not ended by then, and now show as failed.\n"
      "The damaged file is kept as {}.",
      Count(kept, "record"), Count(abandoned, "job"), old);
}

}  // namespace armada
