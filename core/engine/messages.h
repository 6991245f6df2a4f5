#pragma once

// What passes between the engine and its executors. Every message names its run and can be
// repeated.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/api/proto/armadad/types.pb.h"
#include "core/base/ids.h"

namespace armada {

namespace v1 = ::armadad::v1;

// One connection of an executor to the engine. What belongs to an earlier one is dropped, since
// each begins by comparing desired with observed runs.
using SessionId = std::uint64_t;

struct Order {
  enum class Kind : std::uint8_t {
    kStart,
    kStartWhenFree,  // In place of the next run with the same `slot` to end.
    kRecall,         // Withdraws kStartWhenFree. Answered by a report either way.
    kStop,
    kForget,  // The log holds the run's end.
  };

  Kind kind = Kind::kStart;
  SessionId session = 0;
  Id run;
  // For the two kinds of start:
  std::uint64_t job = 0;
  std::uint32_t attempt = 0;
  std::uint32_t node = 0;
  std::string node_key;
  std::uint32_t slot = 0;
  double memory_growth = 1;  // Multiplies the memory requests and limits that the spec has.
  bool preemptible = false;
  bool guest = false;  // It is let off the taints of its node.
};

struct RunReport {
  Id run;
  bool recalled = false;  // It has not started and never will.
  std::int64_t started_us = 0;
  std::optional<v1::Outcome> outcome;
  std::optional<v1::RunDetail> detail;
};

struct ExecutorState {
  std::string executor;
  SessionId session = 0;
  std::string epoch;
  std::vector<RunReport> runs;  // Every run started in this epoch and not forgotten.
  // Only for one that cannot be cut off, since cancels wait until it has answered a recall.
  bool takes_leases_ahead = true;
};

}  // namespace armada
