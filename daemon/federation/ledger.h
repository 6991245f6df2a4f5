#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/api/proto/armada/event.pb.h"
#include "core/engine/remote_messages.h"

namespace armada {

// What one remote is owed and what it has said: which jobs to send, cancel or ask about, and which
// events to read from where. All of it follows from the log and the remote, so it can be dropped at
// any moment. No I/O, no clock, and not thread-safe.
class Ledger {
 public:
  using Instant = std::chrono::steady_clock::time_point;

  // A job set there: its queue and its name.
  using SetKey = std::pair<std::string, std::string>;

  // One reading of a set's events.
  struct Reading {
    enum class Kind : std::uint8_t {
      kWatch,
      kCatchUp,  // To the end that there is now.
      kRescan,   // The same from the start, since the cursor may mean nothing there any more.
    };
    Kind kind = Kind::kWatch;
    std::string cursor;
    Instant began;
  };

  // Jobs of one set. A unit is a job or a gang, and is never split.
  struct Parcel {
    SetKey set;
    std::vector<std::vector<ForwardOrder>> units;
  };

  // For one call about jobs of one set.
  struct Errand {
    SetKey set;
    std::optional<std::uint32_t> priority;  // Without one, they are to be cancelled.
    std::vector<std::string> remote_ids;
  };

  struct Update {
    std::vector<RemoteNews> news;
    std::vector<logv1::RemoteSetSaved> sets;  // To be stored with the news, or not at all.

    bool empty() const { return news.empty() && sets.empty(); }
  };

  Ledger(std::string remote, Duration patience, std::span<const logv1::RemoteSetSaved> saved,
         Instant now);

  bool Knows(const ForwardOrder& order) const { return by_key_.contains(order.key); }
  // A new order is `resumed` if it may have been sent before this ledger began.
  void Add(const ForwardOrder& order, const std::string& job_set, bool resumed, Instant now);
  void Change(const ForwardOrder& order);

  // Those that the remote is not known to have.
  std::size_t unconfirmed() const { return jobs_.size() - by_remote_id_.size(); }
  // Whether there is any reason to stay in touch.
  bool IsBusy(Instant now) const;

  // Each job of a parcel must then get one of the four answers.
  std::optional<Parcel> NextParcel(std::size_t most_jobs);
  void OnAccepted(JobNumber number, const std::string& remote_id, Instant now);
  void OnRefused(JobNumber job, const std::string& reason, Instant now);
  // It is sent again only after the set's events have been searched for it.
  void OnDoubt(JobNumber number, Instant now);
  void OnNotSent(JobNumber job);
  // Before either of the last two, if the job itself may be at fault. It then goes after the others
  // and in ever smaller parcels, so that it holds up none.
  void OnError(JobNumber job);

  std::optional<Errand> NextErrand() const;
  void OnDone(const Errand& errand);
  // The remote has refused it. It comes up again with an audit, and holds up no other.
  void OnPutOff(const Errand& errand);
  // Whether any has been, and is still owed.
  bool HasErrandsPutOff() const;

  bool HasSet(const SetKey& key) const { return sets_.contains(key); }
  // In order, the sets whose events are needed.
  std::vector<SetKey> SetsToRead(Instant now) const;
  // What should be read of a set now. `may_watch` is false if readings must take turns.
  Reading PlanReading(const SetKey& key, bool may_watch, Instant now) const;
  void OnEvent(const SetKey& key, Reading& reading, const api::EventStreamMessage& message,
               Instant now);
  // A reading other than a watch has reached the end.
  void OnCaughtUp(const SetKey& key, const Reading& reading, Instant now);

  // Events can be missing, so now and then the remote is asked how some silent jobs stand.
  std::vector<std::string> NextAudit(Instant now);
  void OnAudited(const std::string& remote_id, api::JobState state, Instant now);

  bool HasNews() const { return !news_.empty(); }
  Update TakeUpdate(Instant now);
  // When something may be due, though nothing has happened.
  std::optional<Instant> NextDeadline(Instant now) const;

 private:
  struct Set {
    std::size_t jobs = 0;
    bool touched = false;       // Something has been sent to it.
    std::string cursor;         // After the last event that was taken in.
    std::string stable_cursor;  // Likewise, but never between a prelude and its failure.
    std::set<std::string> strays;
    bool strays_put_off = false;
    bool changed = false;
    std::int64_t age = 0;  // The lower, the longer ago it was used.
    Instant lingers_until;
    std::set<JobNumber> in_doubt;
    std::set<JobNumber> suspects;  // Ended or unknown there, with no event to say so.
    std::optional<Instant> catch_up_from;
    bool needs_rescan = false;
    // A job that was accepted has an event. If none comes, the cursor may be past them all.
    std::optional<Instant> event_due;
  };
  using Sets = std::map<SetKey, Set>;

  struct Job {
    ForwardOrder order;
    Sets::iterator set;
    int errors = 0;
    bool unheard = false;    // It is certain that none of its events has been taken in.
    bool rescanned = false;  // So the rescan under way brings them all for the first time.
    bool doubted = false;    // At some time, so there may be a copy.
    Instant since;           // Of its doubt, or else of the last word of it.
    std::optional<v1::Outcome> prelude;
    std::optional<std::pair<api::JobState, Instant>> finding;  // Of an audit, and since when.
  };

  // A job that has ended, of which a copy may yet turn up.
  struct Ended {
    std::string remote_id;
    Instant until;
  };

  // Its errors, its gang or else itself, and itself.
  using Place = std::tuple<int, JobNumber, JobNumber>;

  static Place PlaceOf(const Job& job);
  void Tell(Job& job, RemoteNews news, Instant now);
  void Remove(Job& job, Instant now);
  void OnSubmitted(Set& set, const api::JobSubmittedEvent& event, Instant now);
  void AddStray(Set& set, const std::string& remote_id);
  void NoteErrands(const Job& job);
  void ForgetOldSets(Instant now, std::vector<logv1::RemoteSetSaved>& saved);
  logv1::RemoteSetSaved Describe(const Sets::value_type& entry) const;
  bool IsRipe(const Job& job, Instant now) const;
  Duration AuditInterval() const;
  static bool IsNeeded(const Set& set, Instant now);

  const std::string remote_;
  const Duration patience_;

  Sets sets_;
  std::int64_t last_age_ = 0;
  std::map<JobNumber, Job> jobs_;
  absl::flat_hash_map<Id, JobNumber> by_key_;
  absl::flat_hash_map<std::string, JobNumber> by_remote_id_;
  absl::flat_hash_map<Id, Ended> ended_;
  std::set<Place> unsent_;
  std::set<JobNumber> to_cancel_;
  std::set<JobNumber> to_reprioritize_;
  std::set<JobNumber> put_off_;

  std::vector<RemoteNews> news_;
  Instant last_save_;
  Instant next_audit_;
  JobNumber last_audited_ = 0;
};

}  // namespace armada
