#pragma once

#include <sys/resource.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "daemon/supervisor/container.h"
#include "daemon/supervisor/steps.h"

namespace armada {

// One run, in Kubernetes' order: init containers one by one, with sidecars left running between
// them; then the main containers together; then the sidecars are stopped, last first.
class Pod {
 public:
  // `on_spawn` hears of each container's first process.
  Pod(Id run, supervisor::PodSpec spec, const MemoryCgroups& cgroups,
      std::function<void(pid_t)> on_spawn, Instant now);
  Pod(const Pod&) = delete;
  Pod& operator=(const Pod&) = delete;

  // Takes the next steps. Call it first, after each call below, and when NextAdvance comes.
  void Advance(Instant now);
  std::optional<Instant> NextAdvance() const;

  // TERM, the grace period, then KILL. `message` says why, unless the run had already finished.
  void Stop(v1::Cause cause, std::string message, Instant now);

  // A process with one of the pod's tags, or a container's first, was reaped.
  void OnExit(pid_t pid, int status, const rusage& usage, Instant now);

  // Waits for its processes' execs. Returns one that has failed instead and is exiting, or 0.
  pid_t ConfirmStart();

  void SampleMemory(Instant now);
  bool needs_sampling() const;

  const std::vector<Container>& containers() const { return containers_; }
  const Steps& steps() const { return steps_; }

  // No process is left, and none will be started.
  bool ended() const;
  v1::Outcome outcome() const;

 private:
  bool CheckOut(Instant now);
  // False once the pod's work is over, for better or worse.
  bool StartWhatIsDue(Instant now);
  void Start(Container& container, Instant now);
  void WindDown();
  void FinishSteps(Instant now);
  std::optional<Instant> RestartTime(const Container& container) const;
  const Container* Culprit() const;
  Instant AfterGrace(Instant now) const;

  const supervisor::PodSpec spec_;
  const MemoryCgroups& cgroups_;
  const std::function<void(pid_t)> on_spawn_;
  Steps steps_;
  std::vector<Container> containers_;
  std::optional<Instant> deadline_;
  std::optional<Instant> kill_at_;  // Set once it is winding down.
  v1::Cause stop_cause_ = v1::CAUSE_UNSPECIFIED;
  std::string stop_message_;
  int sidecar_restarts_ = 0;
  std::int64_t peak_bytes_ = 0;
  std::int64_t cpu_time_us_ = 0;
};

}  // namespace armada
