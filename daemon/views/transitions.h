#pragma once

// The changes of jobs' states, counted as the views take in the log.

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "daemon/log/event_log.h"
#include "daemon/views/rows.h"

namespace armada {

enum class Transition : std::uint8_t {
  kSubmitted,
  kLeased,
  kRunning,
  kRequeued,
  kForwarded,
  kSucceeded,
  kFailed,
  kCancelled,
  kPreempted,
  kRejected,
};

// Of one transaction. Times are the log's, so an executor's clock has no part in them.
struct Transitions {
  // The cause is that of the run which came before a kFailed or a kRequeued, if one did.
  using Counts = std::map<std::pair<Transition, v1::Cause>, std::uint64_t>;

  std::map<std::string, Counts> by_queue;
  std::vector<Duration> submit_to_start;  // Of first attempts.
  std::vector<Duration> lease_to_start;
};

// Called on the views' thread. It hears of no record twice, and of none while views are rebuilt.
class TransitionSink {
 public:
  virtual ~TransitionSink() = default;

  virtual bool Wants(Position record) = 0;
  // Before any read can see these changes.
  virtual void Add(const Transitions& transitions) = 0;
};

}  // namespace armada
