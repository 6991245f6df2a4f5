#include "daemon/log_commands.h"

#include <fcntl.h>

#include <filesystem>
#include <functional>
#include <thread>
#include <utility>

#include "core/base/folders.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/blobs/copy_blobs.h"
#include "daemon/home_lock.h"
#include "daemon/home_mark.h"
#include "daemon/host/log_copy.h"
#include "daemon/lost_records.h"
#include "daemon/replica/replica.h"
#include "daemon/retention/compaction.h"
#include "daemon/views/origin.h"

namespace armada {
namespace {

// DATABASE_URL may be some application's, and is not about a folder that has a log of its own.
LogSettings LogOf(const Home& home, const LogSettings& log) {
  const bool own = log.from_environment && Exists(home.event_log()) && !HomeMark::Load(home);
  return own ? LogSettings() : log;
}

std::string PlaceOf(const Home& home, const LogSettings& log) {
  return log.shared() ? log.Describe() : Printable(home.event_log());
}

// A folder that is removed with all that is in it.
class Workbench {
 public:
  explicit Workbench(const std::string& parent)
      : folder_(fmt::format("{}/.armadad-{:x}", parent, RandomSeed())) {}
  Workbench(const Workbench&) = delete;
  Workbench& operator=(const Workbench&) = delete;
  ~Workbench() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  StatusOr<std::string> File(std::string_view name) const {
    RETURN_IF_ERROR(MakeFolders(folder_));
    return JoinPath(folder_, name);
  }

 private:
  const std::string folder_;
};

// A log that nobody else writes while this lives.
class HeldLog {
 public:
  Status Open(const Home& home, const LogSettings& settings) {
    if (!settings.shared()) {
      ASSIGN_OR_RETURN(log_, OpenSqliteLog(home.event_log()));
      return OkStatus();
    }
    ASSIGN_OR_RETURN(std::unique_ptr<SharedLog> shared, OpenSharedLog(settings));
    replicav1::LeaderNote note;
    note.set_name("a command on " + Printable(HostName()));
    const Status claimed = shared->Claim(note.SerializeAsString()).status();
    if (absl::IsAborted(claimed)) {
      return FailedPrecondition("a replica is serving {}; stop them all first",
                                settings.Describe());
    }
    RETURN_IF_ERROR(claimed);
    // If the lead is lost all the same, the next write says so.
    renewer_ =
        std::jthread([log = shared.get(), text = note.SerializeAsString(),
                      interval = settings.failover_timeout / 5](const std::stop_token& stop) {
          while (SleepFor(interval, stop)) log->Renew(text).IgnoreError();
          log->Resign();
        });
    log_ = std::move(shared);
    return OkStatus();
  }

  EventLog& operator*() const { return *log_; }

 private:
  std::unique_ptr<EventLog> log_;
  std::jthread renewer_;
};

Status RequireRecords(const Home& home, const LogSettings& settings, EventLog* log) {
  ASSIGN_OR_RETURN(const Position end, log != nullptr ? log->FindEnd() : 0);
  if (end > 0) return OkStatus();
  return NotFound("there is no event log in {}; check --home and --config",
                  PlaceOf(home, settings));
}

StatusOr<std::unique_ptr<EventLog>> OpenExisting(const Home& home, const LogSettings& settings) {
  std::unique_ptr<EventLog> log;
  if (settings.shared()) {
    LogSettings unchanged = settings;
    unchanged.as_found = true;
    ASSIGN_OR_RETURN(log, OpenSharedLog(unchanged));
  } else if (Exists(home.event_log())) {
    ASSIGN_OR_RETURN(log, OpenWholeLog(home));
  }
  RETURN_IF_ERROR(RequireRecords(home, settings, log.get()));
  return log;
}

// A copy, since opening may upgrade it, and the file may be anything.
StatusOr<std::unique_ptr<EventLog>> OpenBackup(const std::string& file, const Workbench& bench) {
  ASSIGN_OR_RETURN(const std::string copy, bench.File("backup.db"));
  ASSIGN_OR_RETURN(const Fd from, OpenFile(file, O_RDONLY | O_NONBLOCK));
  if (Exists(file + "-wal")) {
    return FailedPrecondition(
        "{} is in use, or was not closed; make a backup with `armadad backup`", Printable(file));
  }
  ASSIGN_OR_RETURN(const Fd to, OpenFile(copy, O_WRONLY | O_CREAT));
  ASSIGN_OR_RETURN(const std::uint64_t size, SizeOf(from.get()));
  RETURN_IF_ERROR(WithContext(CopyBytes(from.get(), 0, size, to.get()).status(), Printable(file)));
  StatusOr<std::unique_ptr<EventLog>> log = OpenSqliteLog(copy);
  if (log.ok() && (*log)->FindEnd().value_or(0) > 0) return log;
  if (absl::IsFailedPrecondition(log.status()) || absl::IsResourceExhausted(log.status()))
    return log;
  return Error(StatusCode::kDataLoss,
               "{} is damaged, or is no backup; give one from `armadad backup`", Printable(file));
}

// Errors name the user's file, and not our copy of it.
Status AboutBackup(const Status& status, const std::string& file) {
  const std::string_view message = Message(status);
  constexpr std::string_view kCopy = "/backup.db";
  const std::size_t at = message.rfind(kCopy);
  if (at == std::string_view::npos) return status;
  return Error(status.code(), "{}{}", Printable(file), message.substr(at + kCopy.size()));
}

// Makes all of `source` the content of an empty log, in one step: a file is renamed, and a shared
// log is given one base that holds everything. `prepare` runs once the log is known to be empty.
StatusOr<LogSummary> Import(const Home& home, EventLog& source, const LogSettings& target,
                            const std::string& abandon_as,
                            const std::function<Status()>& prepare = OkStatus) {
  const auto occupied = [&] {
    return Error(StatusCode::kAlreadyExists, "{} already holds an event log; {}",
                 PlaceOf(home, target),
                 target.shared() ? "name a new schema or topic" : "use a new state folder");
  };
  HeldLog held;
  if (target.shared()) {
    RETURN_IF_ERROR(held.Open(home, target));
    ASSIGN_OR_RETURN(const Position end, (*held).FindEnd());
    if (end > 0) return occupied();
  } else if (Exists(home.event_log())) {
    ASSIGN_OR_RETURN(const std::unique_ptr<EventLog> old, OpenSqliteLog(home.event_log()));
    ASSIGN_OR_RETURN(const Recovered state, Recover(*old));
    if (IsUsed(state.db) && CheckNotMoved(state.db).ok()) return occupied();
  }

  RETURN_IF_ERROR(prepare());
  const Workbench bench(home.folder());
  ASSIGN_OR_RETURN(const std::string path, bench.File("log.db"));
  ASSIGN_OR_RETURN(std::unique_ptr<EventLog> draft, OpenSqliteLog(path));
  ASSIGN_OR_RETURN(const LogSummary summary, CopyLog(source, *draft, abandon_as));
  if (!target.shared()) {
    draft.reset();
    sqlite::Database::Remove(home.event_log());
    ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
    RETURN_IF_ERROR(Publish(file.get(), path, home.event_log()));
    HomeMark::Remove(home);
    return summary;
  }
  ASSIGN_OR_RETURN(const Position end, draft->FindEnd());
  ASSIGN_OR_RETURN(const std::string views_path, bench.File("views.db"));
  ASSIGN_OR_RETURN(const std::unique_ptr<Views> views, Views::Open(views_path, *draft, end));
  RETURN_IF_ERROR(CompactLog(*draft, *views, {}));
  ASSIGN_OR_RETURN(const std::unique_ptr<LogReader> reader, draft->NewReader());
  RETURN_IF_ERROR(CopyBase(*reader, *held).status());
  HomeMark{target.Describe()}.Save(home).IgnoreError();  // A daemon that starts on it does so too.
  return summary;
}

std::string JobsOf(const LogSummary& summary) {
  return fmt::format("{} submitted, of which {} had not ended", Count(summary.submitted, "job"),
                     summary.unfinished);
}

StatusOr<std::string> BackUp(const Home& home, const LogSettings& given, const std::string& file) {
  const LogSettings log = LogOf(home, given);
  if (Exists(file)) {
    return Error(StatusCode::kAlreadyExists, "{} exists; name a new file", Printable(file));
  }
  const std::string folder = std::filesystem::absolute(file).parent_path();
  if (!Exists(folder)) return NotFound("there is no folder {}; make it", Printable(folder));
  RETURN_IF_ERROR(CheckHomeFits(home, log));
  ASSIGN_OR_RETURN(const std::unique_ptr<EventLog> source, OpenExisting(home, log));
  const Workbench bench(folder);
  ASSIGN_OR_RETURN(const std::string path, bench.File("log.db"));
  ASSIGN_OR_RETURN(std::unique_ptr<EventLog> draft, OpenSqliteLog(path));
  ASSIGN_OR_RETURN(const LogSummary summary, CopyLog(*source, *draft));
  draft.reset();
  ASSIGN_OR_RETURN(const Fd whole, OpenFile(path, O_RDONLY));
  RETURN_IF_ERROR(Publish(whole.get(), path, std::filesystem::absolute(file)));
  return fmt::format(
      "Backed up {} to {}: {}.\nJobs' logs, outputs and git snapshots are not in it.",
      PlaceOf(home, log), Printable(file), JobsOf(summary));
}

// `file` may be empty, to check the daemon's log.
StatusOr<std::string> Verify(const Home& home, const LogSettings& given, const std::string& file) {
  const LogSettings log = LogOf(home, given);
  const Workbench bench(std::filesystem::temp_directory_path());
  if (file.empty()) RETURN_IF_ERROR(CheckHomeFits(home, log));
  const auto opened = file.empty() ? OpenExisting(home, log) : OpenBackup(file, bench);
  const StatusOr<LogSummary> summary = opened.ok() ? VerifyLog(**opened) : opened.status();
  if (!summary.ok()) return AboutBackup(summary.status(), file);
  return fmt::format("{} is sound up to record {}: {}.",
                     file.empty() ? "The log in " + PlaceOf(home, log) : Printable(file),
                     summary->end, JobsOf(*summary));
}

StatusOr<std::string> Restore(const Home& home, const LogSettings& given, const std::string& file,
                              bool keep_unfinished) {
  const LogSettings log = LogOf(home, given);
  const std::string abandon_as =
      keep_unfinished ? ""
                      : "lost: the event log was restored from a backup, so whether the job ran "
                        "is not known";
  const Workbench bench(home.folder());
  const auto backup = OpenBackup(file, bench);
  const StatusOr<LogSummary> summary =
      backup.ok() ? Import(home, **backup, log, abandon_as) : backup.status();
  if (!summary.ok()) return AboutBackup(summary.status(), file);
  const char* fate = keep_unfinished ? "\nThose go on, though they may have run since."
                                     : "\nThose now show as failed, since they may have run since; "
                                       "`armadactl rerun` runs them again.";
  return fmt::format("Restored {} to {}: {}.{}", Printable(file), PlaceOf(home, log),
                     JobsOf(*summary), summary->unfinished > 0 ? fate : "");
}

StatusOr<std::string> MoveLog(const Home& home, const Settings& from, const Settings& to) {
  const std::string old_place = PlaceOf(home, from.log);
  const std::string new_place = PlaceOf(home, to.log);
  if (old_place == new_place) {
    return InvalidArgument(
        "the log is in {} already; set log.url to where it is to go, and give --from for a log "
        "that is not the state folder's",
        old_place);
  }
  RETURN_IF_ERROR(OpenExisting(home, from.log).status());
  HeldLog source;
  RETURN_IF_ERROR(source.Open(home, from.log));
  {
    ASSIGN_OR_RETURN(const Recovered state, Recover(*source));
    if (const std::string& place = state.db.moved().to(); !place.empty()) {
      return FailedPrecondition("the log in {} was moved to {} before; give that with --from",
                                old_place, place);
    }
    const std::size_t here = CountLocalRuns(state.db);
    if (here > 0 && to.log.shared()) {
      return FailedPrecondition(
          "the daemon was running {} itself; start it as it was, and let "
          "them end or cancel them",
          Count(here, "job"));
    }
  }
  std::size_t blobs = 0;
  ASSIGN_OR_RETURN(const LogSummary summary, Import(home, *source, to.log, "", [&] {
                     if (from.blobs == to.blobs) return OkStatus();
                     ASSIGN_OR_RETURN(const auto old_blobs,
                                      OpenBlobStore(from.blobs, home.blobs()));
                     ASSIGN_OR_RETURN(const auto new_blobs, OpenBlobStore(to.blobs, home.blobs()));
                     ASSIGN_OR_RETURN(blobs, CopyBlobs(*old_blobs, *new_blobs));
                     return OkStatus();
                   }));
  RETURN_IF_ERROR(WithContext(
      MarkMoved(*source, new_place),
      fmt::format("the log was copied, but serve only the copy: {} is not marked as moved",
                  old_place)));
  return fmt::format("Moved the log from {} to {}: {}.\n{}No daemon will serve the old log.",
                     old_place, new_place, JobsOf(summary),
                     blobs == 0 ? ""
                                : fmt::format("Copied {} of jobs' logs, outputs and snapshots.\n",
                                              Count(blobs, "file")));
}

StatusOr<std::string> RebuildViews(const Home& home, const LogSettings& given) {
  const LogSettings log = LogOf(home, given);
  RETURN_IF_ERROR(CheckHomeFits(home, log));
  ASSIGN_OR_RETURN(const std::unique_ptr<EventLog> source, OpenExisting(home, log));
  ASSIGN_OR_RETURN(const Position end, source->FindEnd());
  // Beside the old ones, which may be all that is left of a damaged base.
  const Workbench bench(home.folder());
  ASSIGN_OR_RETURN(const std::string path, bench.File("views.db"));
  RETURN_IF_ERROR(Views::Open(path, *source, end).status());
  sqlite::Database::Remove(home.views());
  RETURN_IF_ERROR(MoveDatabase(path, home.views()));
  return fmt::format("Rebuilt {} from the log in {}, up to record {}.", Printable(home.views()),
                     PlaceOf(home, log), end);
}

StatusOr<std::string> Mend(const Home& home) {
  if (absl::IsDataLoss(OpenWholeLog(home).status())) return Salvage(home.event_log(), home.views());
  ASSIGN_OR_RETURN(const bool mended, MendBase(home.event_log(), home.views()));
  if (!mended) return SalvageIfDamaged(home.event_log(), home.views());
  return fmt::format(
      "The history in {} was damaged, and was written anew from {}. Nothing was lost.",
      home.event_log(), home.views());
}

}  // namespace

StatusOr<std::string> RunLogCommand(const Home& home, const DaemonFlags& flags,
                                    const std::string& command, const LogOptions& options) {
  ASSIGN_OR_RETURN(const Settings settings, LoadSettings(home, flags));
  if (command == "backup") return BackUp(home, settings.log, options.file);
  if (command == "verify") return Verify(home, settings.log, options.file);
  RETURN_IF_ERROR(home.Prepare());
  ASSIGN_OR_RETURN(const Fd lock, LockHome(home));
  if (command == "restore")
    return Restore(home, settings.log, options.file, options.keep_unfinished);
  if (command == "rebuild-views") return RebuildViews(home, settings.log);
  Settings old;
  if (!options.from.empty()) {
    ASSIGN_OR_RETURN(old, LoadSettings(home, {.config = options.from, .by_armadactl = true}));
  }
  return MoveLog(home, old, settings);
}

Status RunRecover(const Home& home) {
  const bool had_one = !HomeMark::Load(home) && ViewsOrigin::Of(home.views()).position > 0;
  if (!Exists(home.event_log()) && !had_one) {
    return NotFound("there is no event log at {}", home.event_log());
  }
  RETURN_IF_ERROR(home.Prepare());
  ASSIGN_OR_RETURN(const Fd lock, LockHome(home));
  ASSIGN_OR_RETURN(const std::string report, Mend(home));
  fmt::print("{}\n", report);
  return OkStatus();
}

}  // namespace armada
