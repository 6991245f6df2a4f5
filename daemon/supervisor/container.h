#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>

#include "daemon/supervisor/cgroups.h"
#include "daemon/supervisor/driver.h"
#include "daemon/supervisor/processes.h"
#include "daemon/supervisor/spawn.h"

namespace armada {

namespace v1 = ::armadad::v1;

using Instant = std::chrono::steady_clock::time_point;

inline Instant SteadyNow() { return std::chrono::steady_clock::now(); }

// One container of a pod: a first process and all that it starts. Like a real container it lasts as
// long as that first process; what is left then is stopped too. One with an image has a
// driver for its only process.
class Container {
 public:
  enum class State : std::uint8_t {
    kWaiting,
    kRunning,
    kDraining,  // The first process has ended and others have not.
    kEnded,
  };

  // `spec` must outlive this.
  Container(const supervisor::ContainerSpec& spec, Tag tag)
      : spec_(&spec), family_{.tag = tag, .files = {spec.output_file(), spec.error_file()}} {}

  const supervisor::ContainerSpec& spec() const { return *spec_; }
  State state() const { return state_; }
  bool has_processes() const { return state_ == State::kRunning || state_ == State::kDraining; }
  const Family& family() const { return family_; }
  // Once it has ended.
  const v1::ContainerOutcome& outcome() const { return outcome_; }
  int signal() const { return signal_; }
  bool failed() const;
  Instant ended_at() const { return ended_at_; }

  // What a container with an image used, once it has ended.
  const supervisor::DriverResult& usage() const { return driven_; }
  // A sidecar whose image is still being pulled or started, for the first time.
  bool starting() const { return starting_ && has_processes(); }

  // Whether only sampling stands between it and its memory limit.
  bool needs_sampling() const;

  // Goes from kWaiting or kEnded to kRunning, or to kEnded if it cannot start.
  void Start(const supervisor::PodSpec& pod, const MemoryCgroups& cgroups, Instant now);

  // Start may return before the first process's exec. False if that has failed, and it is exiting.
  bool ConfirmStart();
  // It was kRunning for a while, yet its program never was.
  bool failed_late() const { return failed_late_; }

  // The first process was reaped with this status. If it runs on, it has a new first process.
  void OnExit(int status, Instant now, Instant kill_at);

  // TERM now, unless that was sent before, and KILL at `kill_at` or an earlier time already set.
  void Terminate(Instant kill_at);
  void KillForMemory(std::int64_t limit_bytes, Instant now);

  // Enforces the memory limit. Adds the container's processes to `all`, and returns their
  // ResidentBytes.
  std::int64_t CheckMemory(std::vector<pid_t>& all, Instant now);

  // Sends KILL when it is due, and notices when nothing is left.
  void Advance(Instant now);
  std::optional<Instant> NextAdvance() const;

 private:
  void FailToStart(const SpawnResult& result, Instant now);
  void StartDriver(StatusOr<Driver> driver, Instant now);
  void OnDriverExit(Instant now);
  void Finish(Instant now);

  const supervisor::ContainerSpec* spec_;
  Family family_;
  State state_ = State::kWaiting;
  std::unique_ptr<MemoryCgroup> cgroup_;
  Fd late_failure_;
  std::unique_ptr<Launch> launch_;
  bool failed_late_ = false;
  Instant started_at_;
  Instant ended_at_;
  Instant looked_at_;
  std::optional<Instant> kill_at_;
  std::int64_t exceeded_limit_ = 0;
  v1::ContainerOutcome outcome_;
  int signal_ = 0;
  const supervisor::Engine* engine_ = nullptr;  // Null once a second driver sweeps up.
  std::optional<Driver> driver_;
  supervisor::DriverResult driven_;
  bool starting_ = false;
};

}  // namespace armada
