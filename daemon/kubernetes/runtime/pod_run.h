#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/kubernetes/cluster/pod_logs.h"
#include "daemon/kubernetes/cluster/pod_source.h"
#include "daemon/kubernetes/cluster/pod_usage.h"
#include "daemon/kubernetes/runtime/companion_set.h"
#include "daemon/kubernetes/runtime/pod_creation.h"
#include "daemon/kubernetes/runtime/pod_outcome.h"

namespace armada {

class PodRun;

// Those whom a run keeps informed.
struct RunAudience {
  Uplink& uplink;
  PodLogs& logs;
  PodUsage& usage;
  PodSources& sources;
  // From any thread: does something to a run on the loop's, if it is still there, and advances it.
  std::function<void(Id, std::function<void(PodRun&)>)> visit;
};

// One run, from its order or its adoption until nothing is left of it in the cluster. News only
// changes what is known; Advance then does whatever follows from that, and is safe at any time.
class PodRun {
 public:
  PodRun(RunContext& context, RunAudience& audience, Id id);

  // Orders.
  void Start(PodCreation::Job job, linkv1::Assignment assignment);
  void Stop(Halt why);
  void Forget();

  // News from the watch.
  void Observe(k8s::Pod pod);
  void ObserveRemoval(k8s::Pod pod);
  // The pod was missing from a list, which may be older than the pod is.
  void Doubt() { in_doubt_ = true; }
  void SetEvents(std::vector<k8s::Event> events);

  void Advance();

  // Empty if there is none.
  const k8s::Pod& pod() const { return pod_; }
  bool has_pod() const { return pod_.has_metadata(); }
  // Whether it has been slow to start, and its events may tell why.
  bool WantsEvents() const;
  // Whether it may be destroyed.
  bool done() const;

 private:
  enum class Stage : std::uint8_t {
    kLive,
    kKeepingLogs,
    kReported,
    kDeleting,  // The control plane has logged its end.
    kReleasing,
    kRemoved,
  };
  enum class Logs : std::uint8_t { kAtRisk, kBeingSaved, kSafe };

  void AdvanceCreation();
  void ReportProgress();
  void Conclude();

  // Each of the rest makes at most one request.
  void Verify();
  void Tend();
  bool CheckNode();
  void Note(const Halt& halt, bool unchanged);
  void BringToEnd();
  void Delete(bool at_once);
  void Remove();

  void BeginEnding();
  void PreserveLogs();
  std::string Name() const;

  RunContext& context_;
  RunAudience& audience_;
  const Id id_;
  const Instant known_since_ = TaskLoop::Clock::now();
  Time not_before_;  // When it was ordered, if this process was told.

  Requester requester_;
  std::unique_ptr<PodCreation> creation_;
  std::unique_ptr<CompanionSet> companions_;  // Set with the pod.

  Stage stage_ = Stage::kLive;
  k8s::Pod pod_;
  std::vector<k8s::Event> events_;
  PodHistory history_;
  bool gone_ = false;      // Nothing more will be heard of its containers.
  bool vanished_ = false;  // Nor is the object there.
  bool in_doubt_ = false;
  std::optional<Instant> node_missing_since_;
  Instant last_request_;  // Of its removal.

  // Of ending it early.
  std::optional<Instant> ending_since_;
  bool noted_ = false;     // The halt is on the pod, or cannot be put there.
  bool expiring_ = false;  // With a deadline that has passed.
  bool deleting_ = false;
  Logs logs_ = Logs::kAtRisk;

  // What the control plane has been told.
  bool told_of_pod_ = false;
  bool told_of_addresses_ = false;
  std::optional<Time> started_;
  std::optional<std::string> waiting_;  // Nothing if that was by an earlier process.
  bool changed_ = false;                // Since the last look for something to tell.
};

}  // namespace armada
