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

Status Parse(std::string_view bytes, google::protobuf::MessageLite& message) {
  if (message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return OkStatus();
  return Error(StatusCode::kDataLoss, "the event log holds a record that cannot be read");
}

// Copies whole groups of records until the first that cannot be read.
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
    logv1::Record record;
    read = (*reader)->Read(0, std::numeric_limits<std::int64_t>::max(),
                           [&](Position, std::string_view body) {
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
  return reader->Read(0, state.position, [](Position, std::string_view) { return OkStatus(); });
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
  Recovered state;
  ASSIGN_OR_RETURN(state.position, log.FindEnd());

  logv1::SnapshotPart part;
  StatusOr<Position> start = log.LoadSnapshot([&](std::string_view bytes) {
    RETURN_IF_ERROR(Parse(bytes, part));
    state.db.Restore(part);
    return OkStatus();
  });
  if (absl::IsDataLoss(start.status())) {
    spdlog::warn("replaying the whole log: {}", Message(start.status()));
    state.db = {};
    start = 0;
  }
  RETURN_IF_ERROR(start.status());
  if (*start > state.position) {
    return Error(StatusCode::kDataLoss, "the event log has lost its last records");
  }

  ASSIGN_OR_RETURN(const std::unique_ptr<LogReader> reader, log.NewReader());
  logv1::Record record;
  RETURN_IF_ERROR(reader->Read(*start, state.position, [&](Position, std::string_view bytes) {
    RETURN_IF_ERROR(Parse(bytes, record));
    for (const logv1::Event& event : record.events()) {
      state.db.Apply(event, FromMicros(record.time_us()));
      state.changes_replayed += CountChanges(event);
    }
    return OkStatus();
  }));
  return state;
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
