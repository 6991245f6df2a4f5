#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "daemon/federation/event_reader.h"
#include "daemon/federation/ledger.h"

namespace armada {

// Keeps the readings going that a ledger asks for. A few sets are watched; when there are more,
// they take turns to be read to their ends. Not thread-safe.
class SetReaders {
 public:
  using Clock = std::chrono::steady_clock;

  // `waker` is called when there is something to drain.
  SetReaders(RemoteClient& client, Waker waker) : client_(client), waker_(std::move(waker)) {}

  // Gives the ledger what has come. Returns what that says of the link, if anything.
  std::optional<Status> Drain(Ledger& ledger);
  // Starts and ends readings.
  void Arrange(const Ledger& ledger);
  void Clear() { slots_.clear(); }

  std::optional<Clock::time_point> NextDeadline() const;
  // Why some set's events cannot be read, or empty.
  std::string complaint() const;

 private:
  struct Slot {
    std::unique_ptr<EventReader> reader;
    Ledger::Reading reading;
    Clock::time_point rests_until;
    std::string complaint;
  };

  void OnEnd(Ledger& ledger, const Ledger::SetKey& key, Slot& slot, const Status& status) const;

  RemoteClient& client_;
  const Waker waker_;
  std::map<Ledger::SetKey, Slot> slots_;
};

}  // namespace armada
