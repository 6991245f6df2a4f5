#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "daemon/log/pulsar/tail.h"

namespace armada::pulsar {

// Writes the entries of one term. An entry is stored only once the tail has read it back and found
// that it counts; the broker's acknowledgement would not say that. Thread-safe.
class Lead {
 public:
  // `producer` is exclusive. kAborted: another has claimed since `seen`.
  static StatusOr<std::shared_ptr<Lead>> Take(Client& client, const Admin& admin, Tail& tail,
                                              std::unique_ptr<Producer> producer,
                                              const Cursor& seen, const Claim& claim);

  Lead(Client& client, const Admin& admin, Tail& tail, std::unique_ptr<Producer> producer,
       const Claim& claim);

  ~Lead() { End(); }

  Term term() const { return term_; }

  // kAborted if the lead is known to be over.
  Status Check();

  // Returns the entry's sequence, and waits only if many are on their way. An error ends the lead,
  // so that no entry follows one that is in doubt. kAborted: this entry will never count.
  StatusOr<std::uint64_t> Send(Entry entry);
  Status Await(std::uint64_t sequence);
  Status Write(Entry entry);

  // Does not wait for the store.
  void Beat();
  // Replaces producers that have failed, and writes the note if it is new.
  Status Maintain(const std::string& note);

  void Resign();

 private:
  struct Unsettled {
    std::uint64_t sequence;
    std::string message;
  };

  std::uint64_t Enqueue(Entry& entry, const Cursor& seen);
  Status Settle(std::uint64_t sequence, Duration patience);
  // Replaces a producer that has failed.
  Status Mend();
  void End();

  Client& client_;
  const Admin& admin_;
  Tail& tail_;
  const std::uint64_t writer_;
  const Term term_;
  std::atomic<bool> over_ = false;

  std::mutex mutex_;
  std::unique_ptr<Producer> producer_;
  bool mending_ = false;
  std::uint64_t next_sequence_ = 0;
  std::deque<Unsettled> unsettled_;

  std::mutex renew_mutex_;
  std::unique_ptr<Producer> pulse_;
  std::string note_;
};

Status NotLeading();

}  // namespace armada::pulsar
