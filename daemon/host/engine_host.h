#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "core/engine/engine.h"
#include "daemon/host/recovery.h"
#include "daemon/log/event_log.h"

namespace armada {

class EngineMeter;

// Runs the engine on one thread and commits what it decides on another, in groups. The engine never
// waits for the disk, and nothing that it decided leaves here before it is durable. Thread-safe.
class EngineHost {
 public:
  using Command = std::function<void(Engine&)>;

  // Called on the host's threads; none may call Execute.
  struct Listeners {
    std::function<void(Position)> on_commit;
    std::function<void(const std::vector<Order>&)> on_orders;
    // A commit failed and the engine was rebuilt from the log. Executors must connect again.
    std::function<void()> on_rebuild;
    std::function<void(const std::string& remote)> on_remote_work;  // May be left out.
    // For a log that others share. A failed commit then ends the lead, and nothing is rebuilt.
    std::function<void()> on_deposed;
    EngineMeter* meter = nullptr;
  };

  // It has no engine until Lead. While it has none, no command runs, and callers get kUnavailable.
  EngineHost(EventLog& log, Listeners listeners);
  // No call may be in progress.
  ~EngineHost() { StepDown(); }

  // These two are for one thread at a time.
  // `policy` holds until a command sets another, and whichever is in force outlasts a rebuild.
  // `first` runs before any job is scheduled.
  void Lead(Recovered state, Policy policy = {}, Command first = {});
  // Commits what is pending. Unless the log is shared, it also saves a snapshot.
  void StepDown();

  // Fails if another replica may have led since the last commit.
  Status ConfirmLead();

  // Runs `command`, and returns once all that it did and saw is durable.
  Status Execute(Command command);

  // As Execute, but first has every lease ahead recalled, as Engine::Cancel needs.
  Status ExecuteAfterRecall(Command command);

  // Runs `command` soon, in order with others. If its commit fails, on_rebuild tells of it.
  void Post(Command command);

 private:
  using Done = std::function<void(const Status&)>;

  struct Request {
    Command command;
    Done done;
    std::optional<std::chrono::steady_clock::time_point> recall_deadline;
  };

  struct Batch {
    Output output;
    std::vector<Done> waiters;
    std::vector<std::string> snapshot;  // Of the state after these records, if not empty.
  };

  Status Await(Request request);
  void Enqueue(Request request);

  void RunEngine();
  // Returns whether another round should follow at once.
  bool RunRound(std::vector<Request> requests, bool last);
  void Rebuild(const Status& failure);
  bool shared() const { return listeners_.on_deposed != nullptr; }
  // With mutex_ held, while the commit thread is idle.
  void RefuseAll(const Status& why);

  void RunCommits();
  Status Commit(std::vector<Batch>& batches);
  StatusOr<Position> Store(std::span<const std::string> records);

  EventLog& log_;
  const Listeners listeners_;

  // The engine thread's own.
  std::unique_ptr<Engine> engine_;
  std::vector<Request> awaiting_recall_;
  std::size_t changes_since_snapshot_ = 0;
  std::size_t changes_since_trim_ = 0;

  // The commit thread's own, but for Rebuild, during which that thread is idle.
  Position position_ = 0;

  std::mutex mutex_;
  std::condition_variable engine_wanted_;
  std::condition_variable commit_wanted_;
  std::vector<Request> requests_;
  std::vector<Batch> batches_;
  Status failure_;        // Set by a failed commit; cleared once the engine is rebuilt.
  bool stopping_ = true;  // No request is taken.
  bool engine_stopped_ = false;

  std::thread engine_thread_;
  std::thread commit_thread_;
};

}  // namespace armada
