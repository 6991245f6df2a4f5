#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "daemon/server/backend.h"

namespace armada {

// The logs of a run elsewhere reach the blob store before its end, and sooner only while somebody
// reads them. This asks executors for them, and tells readers how that goes. Thread-safe.
class RemoteLogs {
 public:
  enum class State : std::uint8_t {
    kAsked,
    kCaughtUp,    // The store holds all that was written before the reading began, and gets more.
    kUnanswered,  // For a few seconds its executor has been away, or has sent nothing.
    kNeverSent,   // Its executor speaks Armada's protocol, which carries no logs.
  };

  // While it lives, the executor sends what the run writes.
  class Reading {
   public:
    virtual ~Reading() = default;
    virtual State state() const = 0;
  };

  // `hub` must outlive this, and this its readings.
  explicit RemoteLogs(ExecutorHub& hub) : hub_(hub) {}

  // `waker` is called when the state changes.
  std::unique_ptr<Reading> Read(const RunRow& run, Waker waker);

  // For a method that cannot park. It blocks for a moment at most, and only a few callers at a
  // time. The run stays followed for a while, so that a client that polls finds the store up to
  // date.
  State Refresh(const RunRow& run);

  // A piece of the run's logs has been stored.
  void OnPiece(Id run, bool caught_up);

 private:
  using Clock = std::chrono::steady_clock;

  class Handle;

  struct Reader {
    std::string executor;
    Waker waker;
    State state = State::kAsked;
    bool caught_up = false;  // Since its executor was last away.
    Clock::time_point hope_ends;
  };
  using Readers = std::multimap<Id, Reader>;

  struct Lingering {
    std::unique_ptr<Reading> reading;
    Clock::time_point until;
  };

  // With mutex_ held.
  void Change(Reader& reader, State state);

  void Watch(const std::stop_token& stop);

  ExecutorHub& hub_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  Readers readers_;
  std::map<Id, Lingering> lingering_;
  int blocked_ = 0;

  std::jthread watcher_;  // Started with the first reader.
};

// The groups of methods that store and read runs' logs.
void AddArmadaLogs(Router& router, const Backend& backend, std::shared_ptr<RemoteLogs> remote);
void AddBatchLogs(Router& router, const Backend& backend, std::shared_ptr<RemoteLogs> remote);
void AddLinkFiles(Router& router, const Backend& backend, std::shared_ptr<RemoteLogs> remote);

// Whether this attempt is under way on an executor that is not the daemon's own.
bool RunsElsewhere(const JobRow& job, std::uint32_t attempt);

}  // namespace armada
