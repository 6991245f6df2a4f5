#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "daemon/link/runtime.h"
#include "daemon/machine/run_files.h"
#include "daemon/machine/shipment.h"

namespace armada {

// Sends runs' logs and outputs to the control plane: all of them before a run's outcome, and logs
// as they are written while somebody follows them. Runs take turns, so a large one holds up no
// other. Thread-safe, and no call blocks.
class Shipper {
 public:
  // `files` and `uplink` must outlive this.
  Shipper(const RunFiles& files, Uplink& uplink);
  ~Shipper();

  // The run need not have started.
  void Follow(Id run);
  void Unfollow(Id run);

  // Reports the run's outcome once its files have been put, or could not be.
  void Finish(linkv1::RunReport ending);
  // Somebody waits for the room of a run that has ended, so what is not sent soon is given up.
  void Hurry(Id run);

 private:
  using Clock = std::chrono::steady_clock;

  // What is wanted of a run's next turn.
  struct Wishes {
    bool catch_up = false;
    bool hurry = false;
    std::optional<linkv1::RunReport> ending;
  };

  struct Entry {
    Entry(Id run, const RunFiles& files, Uplink& uplink) : shipment(run, files, uplink) {}

    Wishes wishes;
    bool followed = false;
    bool due = false;  // It is in line, or will be after this turn.
    bool in_turn = false;

    // The rest belongs to the thread that has its turn.
    Shipment shipment;
    std::optional<linkv1::RunReport> ending;
    Status logs_refused;
    std::optional<Clock::time_point> give_up_at;
  };

  // These need mutex_.
  Entry& EntryOf(Id run);
  void Schedule(Id run, Entry& entry);
  void DropIfIdle(Id run);

  void Work(const std::stop_token& stop);
  // Returns whether the run needs another.
  bool TakeTurn(Id run, Entry& entry, Wishes wishes, const std::stop_token& stop);
  void Conclude(Id run, Entry& entry, const Status& outputs);

  const RunFiles& files_;
  Uplink& uplink_;

  std::mutex mutex_;
  std::condition_variable_any scheduled_;
  std::condition_variable_any wished_;
  std::map<Id, Entry> entries_;
  std::deque<Id> line_;

  // A waker takes mutex_, so that is never held while a watch begins or ends.
  std::mutex watches_mutex_;
  std::map<Id, Subscription> watches_;

  std::vector<std::jthread> threads_;
};

}  // namespace armada
