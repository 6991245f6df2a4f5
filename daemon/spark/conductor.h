#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "daemon/spark/run_step.h"

namespace armada {

// Steps each active Spark run whenever that is due, while this daemon leads. With no such run it
// has no thread. Thread-safe, but Start and Stop are for one thread at a time.
class SparkConductor {
 public:
  explicit SparkConductor(const Backend& backend) : backend_(backend) {}
  ~SparkConductor() { Stop(); }

  // Takes up the runs that the log holds.
  void Start();
  void Stop();
  // For a run that may have just been logged.
  void Attend(const sparkv1::Plan& plan);

 private:
  using Clock = SparkNotes::Clock;

  struct Entry {
    SparkNotes notes;  // Its step's own, while it is busy.
    Clock::time_point due;
    bool busy = false;
    bool over = false;
    Status trouble;
    Subscription changes;
  };

  // With mutex_ held.
  void EnsureThread();
  void Loop(const std::stop_token& stop);
  Status AttendAll();
  void Step(std::int64_t run, Entry& entry, const std::stop_token& stop);

  const Backend backend_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool leading_ = false;
  bool listed_ = false;
  bool looping_ = false;
  bool stirred_ = false;
  std::map<std::int64_t, Entry> runs_;
  std::jthread thread_;
};

}  // namespace armada
