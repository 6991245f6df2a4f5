#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "core/api/proto/armadad/control.pb.h"
#include "daemon/host/recovery.h"
#include "daemon/log/shared_log.h"
#include "daemon/replica/leader_link.h"
#include "daemon/views/views.h"

namespace armada {

// A daemon's part in a shared log. It follows the log with a JobDb of its own, claims the lead when
// nobody has it, and hands that JobDb to the engine for as long as it leads. Thread-safe.
class Replica {
 public:
  struct Identity {
    std::string name;
    std::string address;      // At which the others reach its gRPC port, if it has one.
    std::string certificate;  // The path, if that port has TLS.
    bool runs_jobs = false;
  };

  // Called on one thread at a time.
  struct Listeners {
    std::function<void(Recovered, Term)> lead;
    std::function<void()> step_down;
    std::function<void(const JobDb&)> on_follow;
    // Before anything of that term is read. It may be called on any thread.
    std::function<void(Term)> on_term;
    std::function<void(const Status&)> on_fatal;  // This daemon can never serve the log.
  };

  // What a call needs to know.
  struct Situation {
    Term own_term = 0;                   // While this replica leads.
    std::shared_ptr<LeaderLink> leader;  // While another does.
    Status store;                        // What the last look at the log met.
    bool cut_off = false;                // No look has succeeded for the failover timeout.
    bool retired = false;
  };

  Replica(SharedLog& log, const LogSettings& settings, Views& views, Recovered state, Term term,
          Listeners listeners);
  ~Replica();

  // Returns once it leads, or knows who does, or has failed to find out.
  void Start(Identity identity);
  // Lets calls under way finish, briefly, and hands over the lead for good.
  void Retire();

  // For the engine's listeners.
  void OnCommit(Position position);
  void OnDeposed();

  Situation situation();
  // Wakes when that or the readiness changes.
  Subscription Watch(Waker waker) { return notifier_.Subscribe("", std::move(waker)); }
  Status Readiness(bool as_leader);
  Duration failover_timeout() const { return settings_.failover_timeout; }

  // After this, a read of the views sees all that any leader had acknowledged before it.
  Status Sync();
  // Likewise for the JobDb that a follower has shown to `on_follow`, unless that takes long.
  void SyncState();
  // Its term, or null unless this replica leads. A handover waits until it is dropped.
  std::shared_ptr<const Term> Enter();
  bool IsOwnSecret(std::string_view secret);

  void Describe(armadad::v1::DaemonStatus& daemon);
  // Shows the follower's JobDb, unless it is busy or there is none.
  void Inspect(absl::FunctionRef<void(const JobDb&)> visit);

 private:
  using Clock = std::chrono::steady_clock;

  void Run(const std::stop_token& stop);
  void Step();
  Status Follow();
  Status Advance(const LogStanding& standing);
  Status CheckCompany(const LogStanding& standing);
  Status TakeLead();
  Status KeepLead();
  void HandOver();
  void GiveUpLead(const Status& cause);
  std::string Note();

  // Shares one look among those who ask at the same time.
  StatusOr<LogStanding> Look();
  // With mutex_ held.
  void Learn(const StatusOr<LogStanding>& standing);
  // Tells watchers and the daemon's log of any change.
  void Publish();

  SharedLog& log_;
  const LogSettings& settings_;
  Views& views_;
  const Listeners listeners_;
  Notifier notifier_;

  // The thread's own.
  std::unique_ptr<LogReader> reader_;
  bool leading_ = false;
  Clock::time_point renewed_;
  std::string published_;
  Status logged_;

  std::timed_mutex state_mutex_;
  std::optional<Recovered> state_;  // The engine has it while we lead.

  std::mutex look_mutex_;  // Taken before mutex_.
  std::atomic<std::uint64_t> looks_begun_ = 0;
  StatusOr<LogStanding> last_look_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  Identity identity_;
  std::string secret_;
  Situation situation_;
  std::deque<std::pair<Clock::time_point, std::shared_ptr<LeaderLink>>> former_leaders_;
  Status trouble_;  // With following or claiming.
  Clock::time_point heard_ = Clock::now();
  Term term_;
  Term told_term_ = 0;
  std::string compared_authority_;
  std::string warning_;
  Position end_ = 0;  // The furthest that the log was known to reach.
  Position followed_ = 0;
  bool rewound_ = false;
  bool deposed_ = false;
  bool handed_over_ = false;
  int calls_ = 0;

  std::jthread thread_;
};

// kFailedPrecondition if the log has been moved, and so may not be served.
Status CheckNotMoved(const JobDb& db);

}  // namespace armada
