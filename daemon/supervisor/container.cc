#include "daemon/supervisor/container.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <utility>

#include "core/base/text.h"
#include "daemon/supervisor/exit_codes.h"
#include "daemon/supervisor/procfs.h"

namespace armada {
namespace {

constexpr auto kLookInterval = std::chrono::milliseconds(50);
// Too short a time for process ids to wrap around, which MayHaveMembers relies on.
constexpr auto kYoung = std::chrono::milliseconds(100);

}  // namespace

bool Container::failed() const {
  return state_ == State::kEnded &&
         (outcome_.cause() != v1::CAUSE_EXITED || outcome_.exit_code() != 0);
}

bool Container::needs_sampling() const {
  return has_processes() && spec_->memory_limit_bytes() > 0 && cgroup_ == nullptr && !driver_;
}

void Container::Start(const supervisor::PodSpec& pod, const MemoryCgroups& cgroups, Instant now) {
  const bool first = state_ == State::kWaiting;
  *this = Container(*spec_, family_.tag);
  started_at_ = now;
  outcome_.set_name(spec_->name());
  if (spec_->has_image()) {
    engine_ = &pod.engine();
    starting_ = first && spec_->role() == supervisor::ContainerSpec::SIDECAR;
    return StartDriver(Driver::Start(*engine_, *spec_), now);
  }
  if (spec_->memory_limit_bytes() > 0) {
    cgroup_ = cgroups.Create(family_.tag, spec_->memory_limit_bytes());
  }
  SpawnResult result = Spawn(pod, *spec_, family_.tag, cgroup_ ? cgroup_->members_fd() : -1);
  if (result.cgroup_refused) {
    cgroup_.reset();
    result = Spawn(pod, *spec_, family_.tag, -1);
  }

  if (result.pid == 0) return FailToStart(result, now);
  family_.leader = result.pid;
  late_failure_ = std::move(result.late_failure);
  launch_ = std::move(result.launch);
  state_ = State::kRunning;
}

bool Container::ConfirmStart() {
  if (launch_ == nullptr) return true;
  if (!AwaitExec(late_failure_)) return false;
  launch_.reset();
  late_failure_.Close();
  return true;
}

void Container::FailToStart(const SpawnResult& result, Instant now) {
  outcome_.set_cause(v1::CAUSE_FAILED_TO_START);
  outcome_.set_exit_code(result.exit_code);
  outcome_.set_message("failed to start: " + result.message);
  Finish(now);
}

void Container::StartDriver(StatusOr<Driver> driver, Instant now) {
  if (!driver.ok()) {
    return FailToStart({.exit_code = kCannotRun, .message = std::string(Message(driver.status()))},
                       now);
  }
  driver_ = *std::move(driver);
  family_.leader = driver_->pid();
  state_ = State::kRunning;
}

void Container::OnDriverExit(Instant now) {
  if (std::optional<supervisor::DriverResult> result = driver_->TakeResult()) {
    driven_ = *std::move(result);
  } else {
    kill(-family_.leader, SIGKILL);  // Its call of the engine.
    if (const supervisor::Engine* engine = std::exchange(engine_, nullptr)) {
      StatusOr<Driver> sweeper = Driver::Sweep(*engine, *spec_);
      if (sweeper.ok()) return StartDriver(std::move(sweeper), now);
    }
    driven_.set_cause(v1::CAUSE_LOST);
    driven_.set_exit_code(kSignalExitBase + SIGKILL);
    driven_.set_message(
        fmt::format("lost: the container {} may still run; remove it", spec_->image().container()));
  }
  outcome_.set_cause(driven_.cause());
  outcome_.set_exit_code(driven_.exit_code());
  outcome_.set_message(driven_.message());
  if (driven_.cause() == v1::CAUSE_OUT_OF_MEMORY) exceeded_limit_ = spec_->memory_limit_bytes();
  Finish(now);
}

void Container::OnExit(int status, Instant now, Instant kill_at) {
  if (driver_) return OnDriverExit(now);
  launch_.reset();
  if (const Fd late = std::move(late_failure_)) {
    const std::optional<SpawnResult> failure = ReadFailure(late, *spec_);
    failed_late_ = failure.has_value();
    if (failure) return FailToStart(*failure, now);
  }
  if (WIFSIGNALED(status)) {
    signal_ = WTERMSIG(status);
    const char* name = sigabbrev_np(signal_);
    outcome_.set_cause(v1::CAUSE_SIGNAL);
    outcome_.set_exit_code(kSignalExitBase + signal_);
    outcome_.set_message(fmt::format("killed by signal {}{}", signal_,
                                     name == nullptr ? "" : fmt::format(" (SIG{})", name)));
  } else {
    outcome_.set_cause(v1::CAUSE_EXITED);
    outcome_.set_exit_code(WEXITSTATUS(status));
    if (outcome_.exit_code() != 0) {
      outcome_.set_message(fmt::format("exited with code {}", outcome_.exit_code()));
    }
  }

  state_ = State::kDraining;
  if (now - started_at_ < kYoung && !MayHaveMembers(family_)) return Finish(now);
  Advance(now);
  if (state_ == State::kDraining) Terminate(kill_at);
}

void Container::Terminate(Instant kill_at) {
  if (!has_processes()) return;
  if (!kill_at_ && driver_) {
    kill(driver_->pid(), SIGTERM);
  } else if (!kill_at_) {
    const std::vector<pid_t> members = FindMembers(family_);
    SignalMembers(family_, members, SIGTERM);
    SignalMembers(family_, members, SIGCONT);  // A stopped process could not act on the TERM.
  }
  kill_at_ = std::min(kill_at, kill_at_.value_or(kill_at));
}

void Container::KillForMemory(std::int64_t limit_bytes, Instant now) {
  if (!has_processes()) return;
  exceeded_limit_ = limit_bytes;
  kill_at_ = now;
  Advance(now);
}

std::int64_t Container::CheckMemory(std::vector<pid_t>& all, Instant now) {
  if (!has_processes() || driver_) return 0;
  if (launch_ != nullptr) return 0;  // Until its exec, its memory is ours.
  const std::vector<pid_t> members = FindMembers(family_);
  all.insert(all.end(), members.begin(), members.end());
  const std::int64_t resident = ResidentBytes(members);
  const std::int64_t limit = spec_->memory_limit_bytes();
  // The kernel kills one process; the container fails as a whole.
  if (limit > 0 &&
      (cgroup_ ? cgroup_->KilledForMemory() : resident > limit && OwnedBytes(members) > limit)) {
    KillForMemory(limit, now);
  }
  return resident;
}

void Container::Advance(Instant now) {
  const bool kill = kill_at_ && now >= *kill_at_;
  if (driver_ && has_processes()) {
    looked_at_ = now;
    starting_ = starting_ && !driver_->HasStarted();
    if (kill) ::kill(driver_->pid(), kKillContainerSignal);
    return;
  }
  if (state_ != State::kDraining && !(state_ == State::kRunning && kill)) return;
  looked_at_ = now;
  const std::vector<pid_t> members = FindMembers(family_);
  if (kill) SignalMembers(family_, members, SIGKILL);
  if (members.empty() && state_ == State::kDraining) Finish(now);
}

std::optional<Instant> Container::NextAdvance() const {
  const Instant next_look = looked_at_ + kLookInterval;
  if (!has_processes() || !kill_at_) return starting() ? std::optional(next_look) : std::nullopt;
  if (looked_at_ >= *kill_at_) return next_look;
  return state_ == State::kRunning ? *kill_at_ : std::min(*kill_at_, next_look);
}

void Container::Finish(Instant now) {
  if (cgroup_ && cgroup_->KilledForMemory()) exceeded_limit_ = spec_->memory_limit_bytes();
  if (exceeded_limit_ > 0) {
    signal_ = SIGKILL;
    outcome_.set_cause(v1::CAUSE_OUT_OF_MEMORY);
    outcome_.set_exit_code(kSignalExitBase + SIGKILL);
    outcome_.set_message(
        fmt::format("out of memory (OOM): killed for passing its limit of {}; raise the limit",
                    HumanBytes(exceeded_limit_)));
  }
  cgroup_.reset();
  state_ = State::kEnded;
  ended_at_ = now;
}

}  // namespace armada
