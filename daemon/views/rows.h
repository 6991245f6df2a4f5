#pragma once

// What the views hold.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/api/proto/armada/common.pb.h"
#include "core/api/proto/armadad/types.pb.h"
#include "core/base/ids.h"

namespace armada {

namespace v1 = ::armadad::v1;

using JobNumber = std::uint64_t;
using JobSetId = std::int64_t;
using SpecId = std::int64_t;
// Numbers the events that clients see, in the order of the log.
using EventNumber = std::uint64_t;

// How long after a submit its client ids are known, even if its jobs are pruned. Its own id is
// known at least as long.
inline constexpr Duration kClientIdLifetime = std::chrono::days(7);

constexpr bool HasEnded(api::JobState state) {
  return state == api::SUCCEEDED || state == api::FAILED || state == api::CANCELLED ||
         state == api::PREEMPTED || state == api::REJECTED;
}

struct QueueRow {
  std::string name;
  double priority_factor = 1;
  bool cordoned = false;
  std::string definition;  // The rest of the api.Queue.
  std::vector<std::string> retry_policies;
};

struct JobSetRow {
  JobSetId id = 0;
  std::string queue;
  std::string name;
  std::uint64_t unfinished = 0;
  EventNumber pruned_through = 0;  // The last of its events that was pruned.
};

struct SubmitRow {
  JobNumber first_job = 0;
  std::uint64_t job_count = 0;
  std::string owner;
  bool from_network = false;  // It came through a port, and not the local socket.
};

struct RunRow {
  Id id;
  JobNumber job = 0;
  std::uint32_t attempt = 0;
  // For a run on a remote, these three are as `detail` has them.
  std::string node;
  std::string executor;
  std::string pool;
  std::int64_t leased_us = 0;
  std::int64_t started_us = 0;
  std::optional<v1::Outcome> outcome;
  // If a person asked for it to be preempted:
  std::string preempt_user;
  std::string preempt_reason;
  v1::RunDetail detail;
};

struct ActiveQueueRow {
  std::string pool;
  std::string queue;
};

struct JobRow {
  JobNumber number = 0;
  Id id;
  JobSetId job_set_id = 0;
  std::string queue;
  std::string job_set;
  JobNumber submit = 0;  // The first job of its submit; for a rerun, of the original's.
  SpecId spec = 0;
  std::string name;
  std::string client_id;
  api::JobState state = api::QUEUED;
  std::uint32_t priority = 0;
  std::uint32_t attempts = 0;
  std::int64_t submitted_us = 0;
  std::int64_t changed_us = 0;  // Of its state.
  std::int64_t cancelled_us = 0;
  std::string cancel_user;
  std::string cancel_reason;
  std::string end_reason;  // When no run's outcome explains its end.
  bool requeued = false;   // It was queued again after its last attempt.
  // Of the last attempt, unless it was requeued:
  std::int64_t started_us = 0;
  std::optional<v1::Outcome> outcome;
  v1::Skip skip = v1::SKIP_UNSPECIFIED;
  // For an element of an array, the number that its first element had at first; else 0.
  JobNumber array = 0;
  std::uint32_t array_index = 0;
  std::string array_item;
  std::optional<Id> supersedes;
  std::optional<Id> superseded_by;
  // As `outcome`:
  std::string executor;
  std::string node;
  std::string waiting;
  // Empty unless it was forwarded, and has not come back to be queued again.
  std::string remote;
  std::string remote_id;
};

// What an executor is told of a job, and thousands are read in a second.
struct JobStartRow {
  Id id;
  JobSetId job_set = 0;
  JobNumber submit = 0;
  SpecId spec = 0;
  std::optional<std::uint32_t> array_index;
  std::string array_item;
};

// What dependencies and reruns need of a job, of which they may read millions.
struct JobLinkRow {
  JobNumber number = 0;
  Id id;
  api::JobState state = api::QUEUED;
  v1::Skip skip = v1::SKIP_UNSPECIFIED;
  JobSetId job_set = 0;
  JobNumber submit = 0;
  SpecId spec = 0;
  std::uint32_t priority = 0;
  // Each is 0 if it has none:
  JobNumber array = 0;
  JobNumber gang = 0;
  JobNumber hold = 0;
  JobNumber supersedes = 0;
  JobNumber superseded_by = 0;
};

// What retention needs of a job.
struct JobWeightRow {
  JobNumber number = 0;
  Id id;
  JobSetId job_set = 0;
  JobNumber submit = 0;  // For a rerun, the original's.
  bool ended = false;
  std::int64_t changed_us = 0;
  std::int64_t bytes = 0;  // Roughly, of its rows and its share of those that it uses with others.
};

struct EventRow {
  // Stored by number: add at the end.
  enum class Kind : std::uint8_t {
    kSubmitted,
    kLeased,
    kStarted,  // With no kPending before it.
    kEnded,
    kCancelRequested,
    kReprioritized,
    kPriorityUnchanged,
    kRequeued,
    kPreemptRequested,
    kPending,
    kRunning,
    // Each of these has a `detail`:
    kWaiting,
    kIngress,
    kUsage,
  };

  EventNumber number = 0;
  Kind kind = Kind::kSubmitted;
  JobNumber job = 0;
  std::int64_t time_us = 0;
  std::uint32_t value = 0;  // The priority, or the attempt, as the kind has it.
  std::string requestor;
  std::string detail;  // A serialised v1::RunDetail.
};

}  // namespace armada
