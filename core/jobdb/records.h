#pragma once

// What JobDb holds.

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include "core/api/proto/armadad/log.pb.h"
#include "core/base/ids.h"
#include "core/base/time.h"
#include "core/jobdb/resources.h"
#include "core/jobdb/waiting_jobs.h"

namespace armada {

namespace logv1 = ::armadad::log::v1;

using QueueId = std::uint32_t;
using NodeId = std::uint32_t;
using PoolId = std::uint32_t;
using ClassId = std::uint32_t;
using SelectionId = std::uint32_t;

// What scheduling needs of a job. Its number finds the full spec on disk.
struct Job {
  Id id;
  JobNumber gang = 0;
  QueueId queue = 0;
  ShapeId shape = 0;
  std::uint32_t priority = 0;
  std::uint32_t attempts = 0;
};
static_assert(sizeof(Job) <= 40, "a million queued jobs fit in 40 MB");

struct Run {
  enum class Phase : std::uint8_t {
    kAhead,  // May start when a run of its shape ends. Its job still waits and holds nothing.
    kLeased,
    kRunning,
  };

  Id id;
  Time leased;
  NodeId node = 0;
  PoolId pool = 0;
  std::int32_t level = 0;  // Its class's priority, or the one that it has as a guest.
  Phase phase = Phase::kLeased;
  bool away = false;
  bool has_pod = false;  // So it may have started, though it is not known to.
  bool cancel_requested = false;
  std::uint8_t ends_as = api::CANCELLED;  // An api.JobState, if that was requested.
  bool preempted = false;  // It is stopping, and counts against neither its node nor its queue.
};

// A job that is another control plane's for now.
struct Forward {
  Id key;                             // As a ULID, its client id there.
  std::string remote_id;              // Empty until it is known to have been accepted.
  std::uint32_t target = 0;           // Of its shape's route.
  std::uint32_t runs = 0;             // That it has had there.
  api::JobState state = api::QUEUED;  // There. LEASED and RUNNING say that it has a run.
  bool cancel_requested = false;
  bool priority_unknown = false;  // The remote may have an earlier one.
};

struct RemoteSetKey {
  std::string remote;
  std::string queue;
  std::string job_set;

  auto operator<=>(const RemoteSetKey&) const = default;
};

struct Preemption {
  std::optional<Id> for_job;  // Nothing if a person asked.
  std::string reason;
};

// The part of a shape that says which nodes it may use, whatever they have free. It names the
// resources that the shape requests, but no amounts.
struct Selection {
  logv1::Shape definition;
  ClassId priority_class = 0;
  std::uint64_t serial = 0;  // Ids are used again; serials are not.
  std::uint64_t shapes = 0;
  // By ResourceId, how many of its shapes request each amount.
  std::vector<absl::btree_map<std::int64_t, std::uint64_t>> amounts;

  // The least of each resource that any of its shapes requests. With less free, none of them fits.
  Resources SmallestRequest() const {
    Resources smallest;
    for (ResourceId id = 0; id < amounts.size(); ++id) smallest.Set(id, amounts[id].begin()->first);
    return smallest;
  }
};

// Jobs of one shape are alike to the scheduler. So are gangs of one shape.
struct Shape {
  Resources requests;  // A gang's are those of all its members.
  SelectionId selection = 0;
  ClassId priority_class = 0;
  std::int32_t class_priority = 0;
  bool preemptible = false;
  Duration time_limit{};  // Zero for none.
  std::uint64_t uses = 0;

  logv1::Shape definition;  // Empty for a gang, which has these:
  std::vector<ShapeId> members;
  std::string uniformity_label;

  bool RunsHere() const { return !definition.has_route() || definition.route().here_first(); }
};

// A running job's or gang's claim to keep its place. The last is the first to be preempted.
struct Standing {
  std::int32_t level = 0;
  std::uint32_t priority = 0;
  Time leased;
  JobNumber job = 0;  // For a gang, its number.

  bool operator==(const Standing&) const = default;
  std::strong_ordering operator<=>(const Standing& other) const {
    if (level != other.level) return other.level <=> level;
    if (priority != other.priority) return priority <=> other.priority;
    return leased != other.leased ? leased <=> other.leased : job <=> other.job;
  }
};

struct Gang {
  logv1::Gang definition;
  std::vector<JobNumber> members;  // Those that have not ended, oldest first.
  bool started = false;
  bool preemptible = true;
  std::uint32_t held = 0;    // Members that wait for other jobs.
  std::optional<Turn> turn;  // Set while it is complete and waits for room; then it has a shape.
  ShapeId shape = 0;
  std::uint32_t holding = 0;  // Members whose preemptible runs hold room.
  Run first_run;              // Says where and since when, while there are any.
  std::optional<Standing> standing;

  bool WaitsComplete() const { return !started && members.size() >= definition.cardinality(); }
};

struct Queue {
  std::string name;
  double priority_factor = 1;
  bool cordoned = false;
  bool exists = false;  // The jobs of a deleted queue still run.
  logv1::QueueUpserted settings;
  WaitingJobs waiting;
  absl::flat_hash_map<SelectionId, Resources> queued;  // What its queued jobs request.
};

// What one queue holds in one pool, either at home or as a guest.
struct QueueAccount {
  struct Holder {
    NodeId node = 0;  // These two are of a single job.
    ShapeId shape = 0;
    bool gang = false;
  };

  Resources allocated;
  std::vector<Resources> by_class;  // By ClassId; those past the end are zero.
  absl::btree_map<Standing, Holder> preemptible;
};

struct Pool {
  std::string name;
  Resources allocated;             // Also by runs that are stopping.
  std::vector<QueueAccount> home;  // Both by QueueId, for every queue.
  std::vector<QueueAccount> away;
};

struct Node {
  struct Tenant {
    JobNumber job = 0;
    Time leased;
    ShapeId shape = 0;
  };

  bool present = false;   // Its executor still declares it.
  bool cordoned = false;  // By its definition, or by a request on it or on its executor.
  PoolId pool = 0;
  Resources allocated;
  Resources capacity;  // What foreign pods hold of it is not logged: see Runs::foreign.
  Resources stopping;  // What preempted runs hold until they end.
  std::vector<Tenant> tenants;
  logv1::Node definition;
  std::string executor;

  // Whether `load` is within all that the node states a capacity for.
  bool Bears(const Resources& load) const {
    for (ResourceId id = 0; id < capacity.size(); ++id) {
      if (capacity[id] > 0 && load[id] > capacity[id]) return false;
    }
    return true;
  }
};

}  // namespace armada
