#include "daemon/home_mark.h"

#include <unistd.h>

#include <algorithm>

#include "core/base/names.h"
#include "core/base/text.h"
#include "daemon/logging/logging.h"
#include "daemon/replica/replica.h"
#include "daemon/views/origin.h"

namespace armada {
namespace {

std::string PathOfMark(const Home& home) { return home.folder() + "/shared-log"; }

}  // namespace

std::optional<HomeMark> HomeMark::Load(const Home& home) {
  const StatusOr<std::string> text = ReadFile(PathOfMark(home));
  if (!text.ok()) return std::nullopt;
  std::vector<std::string_view> lines = Split(*text, '\n');
  lines.resize(3);
  return HomeMark{Printable(lines[0]), std::string(lines[1]),
                  static_cast<Term>(ParseInt(lines[2]).value_or(0))};
}

Status HomeMark::Save(const Home& home) const {
  return ReplaceFile(PathOfMark(home), fmt::format("{}\n{}\n{}\n", place, first_id, term));
}

void HomeMark::Remove(const Home& home) { unlink(PathOfMark(home).c_str()); }

const std::string& FirstIdOf(const JobDb& db, const EventLog& log) {
  return db.moved().first_id().empty() ? log.id() : db.moved().first_id();
}

bool IsUsed(const JobDb& db) {
  return db.last_job() > 0 || !db.queues().empty() || !db.join_tokens().empty() ||
         !db.retry_policies().empty();
}

std::size_t CountLocalRuns(const JobDb& db) {
  return std::ranges::count_if(db.runs(), [&](const auto& entry) {
    return db.nodes()[entry.second.node].executor == kLocalExecutor;
  });
}

Status CheckHomeFits(const Home& home, const LogSettings& log) {
  const std::optional<HomeMark> mark = HomeMark::Load(home);
  if (!log.shared() && mark) {
    return FailedPrecondition(
        "this state folder belongs to the log in {}; set log.url to that, or delete {} to go on "
        "without it",
        mark->place, Printable(PathOfMark(home)));
  }
  if (!log.shared() || mark || !Exists(home.event_log())) return OkStatus();
  ASSIGN_OR_RETURN(const std::unique_ptr<EventLog> own, OpenSqliteLog(home.event_log()));
  ASSIGN_OR_RETURN(const Recovered state, RecoverLive(*own));
  if (!IsUsed(state.db) || !CheckNotMoved(state.db).ok()) return OkStatus();
  if (log.from_environment) {
    return FailedPrecondition(
        "this state folder has a log of its own, and DATABASE_URL names {}; unset that, or if the "
        "log is meant to be there, run `armadad move-log`",
        log.Describe());
  }
  return FailedPrecondition(
      "this state folder has a log of its own, and {} is named too; run `armadad move-log` to "
      "move it there, or use another state folder",
      log.Describe());
}

StatusOr<HomeMark> AdoptSharedLog(const Home& home, const LogSettings& settings, SharedLog& log,
                                  const JobDb& db, bool runs_jobs) {
  const HomeMark old = HomeMark::Load(home).value_or(HomeMark());
  ASSIGN_OR_RETURN(const LogStanding standing, log.Look());
  HomeMark mark{settings.Describe(), FirstIdOf(db, log), standing.term};
  if (!old.first_id.empty() && old.first_id != mark.first_id) {
    return FailedPrecondition(
        "this state folder has followed a log in {}, and {} holds another; check the `log` "
        "section, or delete {} to follow that one",
        old.place, mark.place, Printable(PathOfMark(home)));
  }
  const bool anothers_runs = old.term != mark.term && CountLocalRuns(db) > 0;
  if (runs_jobs && anothers_runs) {
    return FailedPrecondition(
        "another daemon of the log in {} is running jobs itself; start that one, or if it is gone "
        "for good, start this one once with node.enabled false, which fails them as lost",
        mark.place);
  }
  if (const Position seen = ViewsOrigin::Of(home.views()).position; seen > 0 && old.term > 0) {
    ASSIGN_OR_RETURN(const bool sound, log.StillHolds(old.term, seen));
    if (!sound) {
      LogWarning("rebuilding the views, as the log no longer has all that they were made from");
      sqlite::Database::Remove(home.views());
    }
  }
  RETURN_IF_ERROR(mark.Save(home));
  return mark;
}

}  // namespace armada
