#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

#include "daemon/log/pulsar/tail.h"

namespace armada::pulsar {

// What a leader sends to the topic of heartbeats. That has no subscription, so Pulsar drops them.
std::string Heartbeat(Term term);

// Watches whether the leader is about, on a thread of its own. A wrong verdict costs a failover,
// and never a record. Thread-safe.
class Presence {
 public:
  enum class Verdict : std::uint8_t {
    kAbout,
    kGone,    // The broker has lost its connection.
    kSilent,  // For its failover timeout.
  };

  Presence(Client& client, const Admin& admin, Tail& tail);

  Verdict Of(Term term) const;

 private:
  void Run(const std::stop_token& stop);
  Status Listen(const std::stop_token& stop, Duration grace);
  bool HasNoProducer() const;
  void Pronounce(Term term, Verdict verdict);

  Client& client_;
  const Admin& admin_;
  Tail& tail_;

  mutable std::mutex mutex_;
  Term term_ = 0;
  Verdict verdict_ = Verdict::kAbout;

  std::jthread thread_;
};

}  // namespace armada::pulsar
