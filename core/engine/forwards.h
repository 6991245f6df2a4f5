#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/engine/journal.h"
#include "core/engine/remote_messages.h"
#include "core/scheduler/scheduler.h"

namespace armada {

// Hands jobs to other control planes, and turns what those say into events.
//
// A job has one owner. It becomes a remote's when the log says so, before it is sent, and only that
// remote's word ends it or gives it back: no time-out does. So a job is handed only to a remote
// that has just answered, and until then it waits here, where it can still be cancelled or run.
class Forwards {
 public:
  Forwards(Journal& journal, Scheduler& scheduler, IdSource& ids)
      : journal_(journal), scheduler_(scheduler), ids_(ids) {}

  void SetClock(Time clock) { clock_ = clock; }
  void SetPaused(bool paused) { paused_ = paused; }

  // The remotes that are configured. Routes pass over any other.
  void SetRemotes(const std::vector<std::string>& names);
  // Not logged. Routes pass over a remote that is `down`. One may have a problem and still be up.
  void SetHealth(const std::string& remote, bool down, std::string problem);

  // All that the log holds of a remote, for one who starts afresh.
  RemoteWork Resume(const std::string& remote);
  // What has changed since, with up to about `room` more jobs: a gang is never split.
  RemoteWork TakeWork(const std::string& remote, std::size_t room);
  // Passes over news of a job that is no longer forwarded under its key.
  void Report(std::span<const RemoteNews> news);
  void SaveSet(logv1::RemoteSetSaved set);
  // Fails a remote's jobs, and returns how many there were.
  std::size_t Abandon(const std::string& remote, const std::string& reason);

  // Some of the jobs may be forwarded, and have been cancelled or reprioritized.
  void OnChanged(std::span<const JobNumber> jobs);
  // After a round.
  void WakeRemotes();
  std::optional<Duration> NextRoundDelay() const;

  // For a job that is forwarded or stands in a line of Departures. Empty if it runs.
  std::string Explain(JobNumber job) const;
  // The same, but only if it is held up by a remote's problem.
  std::string Trouble(JobNumber job) const;
  bool HasTrouble() const;
  // How many jobs are due to leave, and have the remote on their route.
  std::uint64_t CountWaiting(const std::string& remote) const;

 private:
  struct Remote {
    bool down = false;
    bool woken = false;  // It knows that jobs wait for it, or is about to ask.
    std::string problem;
    std::set<JobNumber> changed;
  };

  const JobDb& db() const { return journal_.db(); }

  // Whether the remote comes before any other of the route that is not down.
  bool IsNext(const logv1::Route& route, const std::string& remote) const;
  // The jobs and gangs that should go to the remote now, until they make up `limit` jobs.
  std::vector<JobNumber> Due(const std::string& remote, std::size_t limit) const;
  // A gang's members, or the job itself.
  std::vector<JobNumber> JobsOf(JobNumber job_or_gang) const;
  void JudgeGangs();
  ForwardOrder OrderFor(JobNumber job) const;
  std::vector<JobNumber> JobsAt(const std::string& remote) const;
  std::string ProblemOf(const std::string& remote) const;

  Journal& journal_;
  Scheduler& scheduler_;
  IdSource& ids_;
  Time clock_;
  Time last_round_;  // A job overflows only once the scheduler has passed it over.
  bool paused_ = false;
  std::map<std::string, Remote> remotes_;
  // Of the gangs that would wait here first, whether each could never fit.
  std::map<JobNumber, bool> gang_is_unfit_;
};

}  // namespace armada
