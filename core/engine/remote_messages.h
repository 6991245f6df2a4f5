#pragma once

// What passes between the engine and whoever talks to a remote control plane.

#include <cstdint>
#include <string>
#include <vector>

#include "core/engine/messages.h"
#include "core/jobdb/records.h"

namespace armada {

// How a forwarded job stands here, which the remote is to be brought in line with.
struct ForwardOrder {
  JobNumber job = 0;
  JobNumber gang = 0;
  Id key;
  std::string queue;  // These three are the remote's.
  std::string kubernetes_namespace;
  std::string remote_id;
  std::uint32_t priority = 0;
  double memory_growth = 1;
  bool cancel = false;
  bool reprioritize = false;
};

struct RemoteWork {
  std::vector<ForwardOrder> orders;         // A gang's members are together.
  std::vector<logv1::RemoteSetSaved> sets;  // From Resume only.
  bool wanted = false;                      // More jobs are due to go.
};

struct RemoteNews {
  enum class Kind : std::uint8_t {
    kAccepted,     // As the job `text`.
    kRefused,      // For the reason `text`.
    kHasPriority,  // `priority`, which need not be a change.
    kNewPriority,  // `priority`, on the request of `requestor`.
    kLeased,       // `detail`
    kProgressed,   // `detail`
    kStarted,      // `detail`
    kRequeued,     // After `outcome`, the remote will try again.
    kEnded,        // In `state`: after `outcome`, or for the reason `text` and `requestor`.
    kLost,         // The remote no longer knows it, as `text` says.
  };

  Kind kind = Kind::kAccepted;
  JobNumber job = 0;
  Id key;
  std::int64_t time_us = 0;
  api::JobState state = api::QUEUED;
  std::uint32_t priority = 0;
  std::string text;
  std::string requestor;
  v1::RunDetail detail;
  v1::Outcome outcome;
};

}  // namespace armada
