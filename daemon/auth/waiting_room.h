#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <string>

#include "core/base/status.h"

namespace armada {

// Where logins queue for a slow check, in order of arrival. Each holds one of the server's threads,
// and strangers decide how many come.
//
// While checks pass promptly any number may wait, so a crowd with good credentials is never turned
// away, as after a restart. Once a check has failed or drags on, only the first few may stay, and
// fewer still of the party that caused it. Thread-safe.
class WaitingRoom {
 public:
  struct Options {
    std::size_t at_once;  // Checks that run together.
    std::size_t places;   // In times of trouble, for those who run and those who wait.
    Status turned_away;
  };

  explicit WaitingRoom(Options options) : options_(std::move(options)) {}

  // Returns what `check` does, or `turned_away`, or OK once `needless` says that another's check
  // has done the work. `needless` must be quick, and must not use the room.
  Status Run(const std::string& party, const std::function<bool()>& needless,
             const std::function<Status()>& check);

 private:
  using Clock = std::chrono::steady_clock;

  struct Visitor {
    const std::string* party;
    Clock::time_point late_at = Clock::time_point::max();  // Set once its check runs.
  };
  using Place = std::list<Visitor>::iterator;

  bool MustLeave(Place place);
  bool MayStart(Place place);
  void Leave(Place place);

  const Options options_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Visitor> line_;                                 // Those who run come first.
  std::map<std::string, Clock::time_point> suspect_until_;  // By party.
};

}  // namespace armada
