#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/api/proto/armadad/link.pb.h"
#include "daemon/auth/principal.h"
#include "daemon/host/engine_host.h"
#include "daemon/notify/notifier.h"

namespace armada {

namespace linkv1 = ::armadad::link::v1;

struct LeaseTerms {
  // How long a silent executor keeps its runs.
  Duration lease = std::chrono::hours(1);
  // How long one of ours may be silent and still be given work. It reports thrice as often.
  Duration silence = std::chrono::seconds(30);
  // The same for one that polls.
  Duration polling_silence = std::chrono::minutes(10);

  Duration heartbeat() const { return std::min(lease, silence) / 3; }

  bool operator==(const LeaseTerms&) const = default;
};

// The engine's side of every executor but the local one, whichever protocol it speaks: sessions,
// the orders that wait for each, and leases. Nothing here is logged, so after a restart or a
// change of leader every executor has a whole lease in which to come back. Thread-safe.
class ExecutorHub {
 public:
  struct Introduction {
    std::string executor;
    std::uint64_t instance = 0;  // Tells a reconnection from another process of the same name.
    std::uint64_t sequence = 0;  // Of the instance's introductions.
    bool polls = false;          // It speaks Armada's protocol, and sends no logs.
    std::string version;
    std::string address;
    std::string epoch;
    logv1::NodesDeclared nodes;
    std::vector<RunReport> runs;
  };

  // What is known of an executor beyond the JobDb.
  struct Presence {
    bool connected = false;
    bool polls = false;
    std::string version;
    std::string address;
    std::string user;
    std::optional<Time> last_heard;  // Nothing if that was before the daemon started.
    std::optional<Time> lease_ends;  // Nothing once it has.
  };

  // A FOLLOW or, if not `follow`, an UNFOLLOW.
  struct LogOrder {
    Id run;
    bool follow = true;
  };
  struct Work {
    std::vector<Order> orders;
    std::vector<LogOrder> logs;  // To be sent after the orders.
    std::vector<linkv1::PortCall> calls;
    bool more = false;
  };

  ExecutorHub(EngineHost& engine, LeaseTerms terms) : engine_(engine), terms_(terms) {}
  // As the engine's first command. `term` is the leader's, or 0 if there are no replicas.
  void Resume(const JobDb& db, std::uint64_t term);
  // The engine has stepped down. Every session ends, and no lease is watched.
  void Suspend();
  std::uint64_t term() const { return term_; }
  // It calls the engine no more, unless it is called itself.
  void Stop();

  LeaseTerms terms();
  // Executors hear of other terms by connecting again, which this makes them do.
  void SetTerms(LeaseTerms terms);

  // Begins a session, and returns once the log holds the nodes and what the executor said of its
  // runs. From then on `waker`, if there is one, is called when there is work or the session ends.
  //
  // kInvalidArgument: the name or a node will not do. kPermissionDenied: not for this caller.
  // kAlreadyExists: another instance is connected. kAborted: a later one has overtaken it.
  StatusOr<SessionId> Connect(const Principal& caller, Introduction introduction, Waker waker);
  // Its waker is not called afterwards. The executor's runs stay until the lease has passed.
  void Disconnect(SessionId session);

  // These three give kAborted if the session is over, or is not the caller's.
  // The session's executor.
  StatusOr<std::string> Identify(const Principal& caller, SessionId session);
  // Renews the lease. With `durably` it returns once the log holds the news.
  Status Report(const Principal& caller, SessionId session, std::vector<RunReport> runs,
                std::optional<logv1::NodesDeclared> nodes, bool durably);
  // With at most `limit` orders.
  StatusOr<Work> TakeWork(SessionId session, std::size_t limit);

  // While the result lives, the executor is told to follow the run's logs, in every session. Null
  // if it polls, or is the local one.
  Subscription FollowLogs(const std::string& executor, Id run);

  // Has the executor make the call, and waits for its answer.
  //
  // kFailedPrecondition: it polls, and so takes no calls. kNotFound: it has no lease.
  // kUnavailable: it is away, or did not answer in time. The call may have been made all the same.
  StatusOr<linkv1::PortAnswer> Call(const std::string& executor, linkv1::PortCall call,
                                    const std::stop_token& stop);
  Status Answer(const Principal& caller, linkv1::PortAnswer answer);

  std::map<std::string, Presence> Presences();
  // Ends the sessions for which `unwelcome` holds, given the executor and the user.
  void Dismiss(const std::function<bool(const std::string&, const std::string&)>& unwelcome);

  // For the engine's listeners. Orders for sessions that are not the hub's are passed over.
  void Send(const std::vector<Order>& orders);
  void DismissAll();

 private:
  using Clock = std::chrono::steady_clock;

  struct Member {
    SessionId session = 0;  // 0 while it is away.
    std::uint64_t instance = 0;
    std::uint64_t sequence = 0;
    Presence presence;
    Clock::time_point heard;
    Duration lease{};  // The one that it was last told of.
    bool expired = false;
    Waker waker;
    std::deque<Order> orders;
    std::vector<LogOrder> logs;
    std::vector<linkv1::PortCall> calls;
    absl::flat_hash_map<Id, int> followed;  // With how many readers.
  };

  StatusOr<SessionId> OpenSession(const Principal& caller, const Introduction& introduction,
                                  Waker waker);
  // These need mutex_.
  StatusOr<Member*> MemberOf(const Principal* caller, SessionId session);
  void EndSession(Member& member);
  void LookAgain();
  Duration SilenceOf(const Member& member) const;
  static Clock::time_point ExpiryOf(const Member& member);
  // Adds those whose lease has passed to `due`, and returns when to look next.
  Clock::time_point LookAtLeases(std::vector<std::string>& due);

  void Watch(const std::stop_token& stop);
  void ExpireIfStillDue(Engine& engine, const std::string& executor);

  EngineHost& engine_;
  std::atomic<std::uint64_t> term_ = 0;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool look_again_ = false;
  bool stopped_ = false;
  LeaseTerms terms_;
  std::map<std::string, Member> members_;
  absl::flat_hash_map<SessionId, std::string> sessions_;
  // Of the calls under way, by their session and id.
  std::map<std::pair<SessionId, std::uint64_t>, std::optional<linkv1::PortAnswer>> answers_;
  std::condition_variable_any answered_;

  std::jthread watcher_;  // Started with the first member.
};

}  // namespace armada
