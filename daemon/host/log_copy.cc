#include "daemon/host/log_copy.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "core/base/text.h"
#include "core/engine/engine.h"
#include "core/os/system.h"
#include "daemon/sqlite/database.h"

namespace armada {
namespace {

constexpr std::size_t kBytesPerAppend = std::size_t{8} << 20U;

// Copies whole groups of records. If one cannot be read, those before it have been copied.
Status CopyRecords(LogReader& from, Position after, Position through, EventLog& to) {
  std::vector<std::string> records;
  std::size_t whole = 0;
  std::size_t bytes = 0;
  Status written;
  const auto flush = [&] {
    written = to.Append(std::span(records).first(whole)).status();
    records.clear();
    whole = bytes = 0;
    return written;
  };
  logv1::Record record;
  Status read = from.Read(after, through, [&](Position at, std::string_view body) {
    if (!record.ParseFromArray(body.data(), static_cast<int>(body.size()))) {
      return Error(StatusCode::kDataLoss, "record {} of the log cannot be read", at);
    }
    bytes += records.emplace_back(body).size();
    if (record.continued()) return OkStatus();
    whole = records.size();
    return bytes < kBytesPerAppend ? OkStatus() : flush();
  });
  RETURN_IF_ERROR(written);
  RETURN_IF_ERROR(flush());
  return read;
}

// Runs a command on the state at the end of a log that nobody else writes, and returns that state's
// summary from before it.
StatusOr<LogSummary> Amend(EventLog& log, absl::FunctionRef<void(Engine&)> command) {
  ASSIGN_OR_RETURN(Recovered state, Recover(log));
  const LogSummary summary{.end = state.position,
                           .submitted = state.db.last_job(),
                           .unfinished = state.db.jobs().size()};
  Engine engine(std::move(state.db), MakeFairScheduler(), RandomSeed());
  engine.SetTime(Now());
  command(engine);
  RETURN_IF_ERROR(log.Append(engine.TakeOutput().records).status());
  return summary;
}

void NoteMove(const std::string& log_id, const std::string& place, Engine& engine) {
  logv1::LogMoved move = engine.db().moved();
  if (move.first_id().empty()) move.set_first_id(log_id);
  move.set_to(place);
  engine.NoteMove(std::move(move));
}

Status CopyWhatIsIntact(const std::string& from, EventLog& to) {
  const StatusOr<std::unique_ptr<LogReader>> reader = OpenSqliteLogReader(from);
  Status status = reader.status();
  if (reader.ok()) {
    // Without the base, only a log that still has its first record is of any use.
    const StatusOr<Position> base = CopyBase(**reader, to);
    if (!absl::IsDataLoss(base.status())) RETURN_IF_ERROR(base.status());
    status = CopyRecords(**reader, base.value_or(0), kAnyPosition, to);
  }
  return absl::IsDataLoss(status) ? OkStatus() : status;
}

Status VerifyFile(const std::string& path) {
  ASSIGN_OR_RETURN(const std::unique_ptr<EventLog> log, OpenSqliteLog(path));
  return VerifyLog(*log).status();
}

}  // namespace

StatusOr<LogSummary> VerifyLog(EventLog& log) {
  ASSIGN_OR_RETURN(const Recovered state, RecoverLive(log));
  LogSummary summary{.end = state.position,
                     .submitted = state.db.last_job(),
                     .unfinished = state.db.jobs().size()};
  ASSIGN_OR_RETURN(const std::unique_ptr<LogReader> reader, log.NewReader());
  RETURN_IF_ERROR(reader->Frozen([&] {
    RETURN_IF_ERROR(VerifyBase(*reader));
    ASSIGN_OR_RETURN(Recovered replayed, RestoreBase(*reader));
    summary.base = replayed.position;
    if (summary.base > summary.end) return OkStatus();  // It has just been trimmed.
    RETURN_IF_ERROR(CatchUp(*reader, summary.end, replayed));
    if (replayed.db.last_job() == summary.submitted &&
        replayed.db.jobs().size() == summary.unfinished &&
        replayed.db.runs().size() == state.db.runs().size()) {
      return OkStatus();
    }
    return Error(StatusCode::kDataLoss, "the log's snapshot does not agree with its records");
  }));
  return summary;
}

StatusOr<Position> CopyBase(LogReader& from, EventLog& to) {
  ASSIGN_OR_RETURN(const Position position, from.FindBase());
  ASSIGN_OR_RETURN(const std::unique_ptr<BaseWriter> base, to.NewBase(0));
  for (const BasePart kind : {BasePart::kState, BasePart::kHistory}) {
    RETURN_IF_ERROR(
        from.ReadBase(kind, [&](std::string_view part) { return base->Add(kind, part); }));
  }
  RETURN_IF_ERROR(base->Commit(position));
  return position;
}

StatusOr<LogSummary> CopyLog(EventLog& from, EventLog& to, const std::string& abandon_as) {
  ASSIGN_OR_RETURN(const Position end, from.FindEnd());
  ASSIGN_OR_RETURN(const std::unique_ptr<LogReader> reader, from.NewReader());
  RETURN_IF_ERROR(reader->Frozen([&] {
    ASSIGN_OR_RETURN(const Position base, CopyBase(*reader, to));
    return CopyRecords(*reader, base, std::max(base, end), to);
  }));
  return Amend(to, [&](Engine& engine) {
    NoteMove(from.id(), "", engine);
    if (!abandon_as.empty()) engine.AbandonJobs(abandon_as);
  });
}

Status MarkMoved(EventLog& log, const std::string& place) {
  return Amend(log, [&](Engine& engine) { NoteMove(log.id(), place, engine); }).status();
}

StatusOr<std::string> Salvage(const std::string& path, const std::string& views_path) {
  const std::string draft = path + ".new";
  sqlite::Database::Remove(draft);
  LogSummary kept;
  {
    ASSIGN_OR_RETURN(const std::unique_ptr<EventLog> log, OpenSqliteLog(draft));
    RETURN_IF_ERROR(CopyWhatIsIntact(path, *log));
    ASSIGN_OR_RETURN(kept, Amend(*log, [](Engine& engine) {
                       engine.AbandonJobs(
                           "lost: the event log was damaged, so whether the job ran is not known");
                     }));
  }

  const std::string suffix = fmt::format(".damaged-{}", ToMicros(Now()) / 1'000'000);
  RETURN_IF_ERROR(MoveDatabase(path, path + suffix));
  RETURN_IF_ERROR(MoveDatabase(draft, path));
  // Last, since until now they keep a daemon from serving the damaged log.
  RETURN_IF_ERROR(MoveDatabase(views_path, views_path + suffix));
  return fmt::format(
      "Kept the first {} of the event log; what followed the damage is gone.\n"
      "{} had not ended by then, and now show as failed.\n"
      "The old files are kept beside it, with names that end in {}.",
      Count(kept.end, "record"), Count(kept.unfinished, "job"), suffix);
}

StatusOr<std::string> SalvageIfDamaged(const std::string& path, const std::string& views_path) {
  Status verdict = VerifyFile(path);
  if (verdict.ok()) return fmt::format("{} is sound; nothing was changed.", path);
  if (!absl::IsDataLoss(verdict)) return verdict;
  return Salvage(path, views_path);
}

Status MoveDatabase(const std::string& from, const std::string& to) {
  for (const char* suffix : {"-wal", "-shm", ""}) {
    if (rename((from + suffix).c_str(), (to + suffix).c_str()) != 0 && errno != ENOENT) {
      return SystemError(errno, "cannot move the event log");
    }
  }
  return OkStatus();
}

}  // namespace armada
