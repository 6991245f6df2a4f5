#include "daemon/supervisor/pod.h"

#include <algorithm>
#include <utility>

#include "core/base/text.h"
#include "core/base/time.h"
#include "core/os/system.h"
#include "daemon/supervisor/procfs.h"
#include "daemon/supervisor/scratch.h"

namespace armada {
namespace {

using Spec = supervisor::ContainerSpec;
using State = Container::State;

std::int64_t Micros(const timeval& time) { return time.tv_sec * 1'000'000 + time.tv_usec; }

bool IsSidecar(const Container& container) { return container.spec().role() == Spec::SIDECAR; }

bool HoldsNetwork(const Container& container) { return container.spec().image().holds_network(); }

// A sidecar may come and go, so long as it can start.
bool FailsThePod(const Container& container) {
  return container.failed() &&
         (!IsSidecar(container) ||
          (HoldsNetwork(container) && container.outcome().cause() == v1::CAUSE_LOST) ||
          container.outcome().cause() == v1::CAUSE_FAILED_TO_START);
}

}  // namespace

Pod::Pod(Id run, supervisor::PodSpec spec, const MemoryCgroups& cgroups,
         std::function<void(pid_t)> on_spawn, Instant now)
    : spec_(std::move(spec)),
      cgroups_(cgroups),
      on_spawn_(std::move(on_spawn)),
      steps_(run, spec_, cgroups, on_spawn_) {
  containers_.reserve(spec_.containers_size());
  for (const Spec& container : spec_.containers()) {
    containers_.emplace_back(container, TagFor(run, containers_.size()));
  }
  if (const Status made = MakeScratch(spec_); !made.ok()) {
    Stop(v1::CAUSE_FAILED_TO_START, fmt::format("failed to start: {}", Message(made)), now);
  }
  if (!spec_.refusal().empty()) {
    Stop(v1::CAUSE_FAILED_TO_START, "failed to start: " + spec_.refusal(), now);
  }
  if (spec_.deadline_seconds() > 0) deadline_ = now + BoundedSeconds(spec_.deadline_seconds());
}

void Pod::Advance(Instant now) {
  for (Container& container : containers_) container.Advance(now);
  steps_.Advance(now);
  if (!kill_at_ && CheckOut(now) && !StartWhatIsDue(now)) kill_at_ = AfterGrace(now);
  if (!kill_at_ && deadline_ && now >= *deadline_) {
    Stop(v1::CAUSE_DEADLINE_EXCEEDED,
         fmt::format("deadline exceeded: stopped at its time limit of {}",
                     HumanDuration(BoundedSeconds(spec_.deadline_seconds()))),
         now);
  }
  if (!kill_at_) return;
  WindDown();
  FinishSteps(now);
}

std::optional<Instant> Pod::NextAdvance() const {
  std::optional<Instant> next = kill_at_ ? std::nullopt : deadline_;
  if (const auto step = steps_.NextAdvance(); step && (!next || *step < *next)) next = step;
  for (const Container& container : containers_) {
    for (const std::optional<Instant>& time : {container.NextAdvance(), RestartTime(container)}) {
      if (time && (!next || *time < *next)) next = time;
    }
  }
  return next;
}

void Pod::Stop(v1::Cause cause, std::string message, Instant now) {
  if (cause == v1::CAUSE_STOPPED) steps_.Hurry();
  if (kill_at_) return;
  stop_cause_ = cause;
  stop_message_ = std::move(message);
  kill_at_ = AfterGrace(now);
}

void Pod::OnExit(pid_t pid, int status, const rusage& usage, Instant now) {
  if (steps_.OnExit(pid, status, now)) return;
  bool driver = false;
  for (Container& container : containers_) {
    if (container.state() != State::kRunning || container.family().leader != pid) continue;
    container.OnExit(status, now, AfterGrace(now));
    driver = container.spec().has_image();
    if (container.state() == State::kRunning) on_spawn_(container.family().leader);
    cpu_time_us_ += container.usage().cpu_time_us();
    peak_bytes_ = std::max(peak_bytes_, container.usage().peak_memory_bytes());
  }
  if (driver) return;  // What it used is the engine's doing.
  cpu_time_us_ += Micros(usage.ru_utime) + Micros(usage.ru_stime);
  peak_bytes_ = std::max(peak_bytes_, usage.ru_maxrss * 1024);
}

pid_t Pod::ConfirmStart() {
  for (Container& container : containers_) {
    if (!container.ConfirmStart()) return container.family().leader;
  }
  return 0;
}

void Pod::SampleMemory(Instant now) {
  std::vector<pid_t> all;
  std::int64_t total = 0;
  for (Container& container : containers_) total += container.CheckMemory(all, now);
  peak_bytes_ = std::max(peak_bytes_, total);

  const std::int64_t limit = spec_.memory_limit_bytes();
  if (limit > 0 && total > limit && OwnedBytes(all) > limit) {
    for (Container& container : containers_) container.KillForMemory(limit, now);
  }
}

bool Pod::needs_sampling() const {
  return spec_.memory_limit_bytes() > 0 ||
         std::ranges::any_of(containers_, &Container::needs_sampling);
}

bool Pod::ended() const {
  return kill_at_ && !steps_.busy() && std::ranges::none_of(containers_, &Container::has_processes);
}

v1::Outcome Pod::outcome() const {
  v1::Outcome outcome;
  outcome.set_cause(v1::CAUSE_EXITED);
  outcome.set_exit_code(0);
  if (const Container* culprit = Culprit()) {
    const v1::ContainerOutcome& failure = culprit->outcome();
    outcome.set_cause(failure.cause());
    outcome.set_exit_code(failure.exit_code());
    outcome.set_signal(culprit->signal());
    outcome.set_message(
        containers_.size() == 1 || HoldsNetwork(*culprit)
            ? failure.message()
            : fmt::format("container {}: {}", Excerpt(failure.name()), failure.message()));
  }
  if (stop_cause_ != v1::CAUSE_UNSPECIFIED) {
    outcome.set_cause(stop_cause_);
    outcome.set_message(stop_message_);
    if (containers_.empty() || containers_.front().state() == State::kWaiting) {
      outcome.clear_exit_code();
    }
  }
  for (const Container& container : containers_) {
    if (container.state() == State::kEnded && !HoldsNetwork(container)) {
      *outcome.add_containers() = container.outcome();
    }
  }
  steps_.Amend(outcome);
  outcome.set_peak_memory_bytes(peak_bytes_);
  outcome.set_cpu_time_us(cpu_time_us_);
  outcome.set_ended_us(ToMicros(Now()));
  return outcome;
}

bool Pod::CheckOut(Instant now) {
  const StatusOr<bool> ready = steps_.CheckOut(now);
  if (ready.ok()) return *ready;
  Stop(v1::CAUSE_FAILED_TO_START, fmt::format("failed to start: {}", Message(ready.status())), now);
  return false;
}

void Pod::FinishSteps(Instant now) {
  steps_.AbandonCheckout(now);
  const bool began = !containers_.empty() && containers_.front().state() != State::kWaiting;
  if (began && std::ranges::none_of(containers_, &Container::has_processes)) steps_.Collect(now);
}

bool Pod::StartWhatIsDue(Instant now) {
  bool working = false;
  for (Container& container : containers_) {
    const std::optional<Instant> restart = RestartTime(container);
    if (restart && now >= *restart) ++sidecar_restarts_;
    if (container.state() == State::kWaiting || (restart && now >= *restart)) Start(container, now);

    if (container.spec().role() == Spec::MAIN) {
      working = working || container.has_processes();
    } else if (FailsThePod(container)) {
      return false;
    } else if (IsSidecar(container) ? container.starting() : container.has_processes()) {
      return true;
    }
  }
  return working;
}

void Pod::Start(Container& container, Instant now) {
  container.Start(spec_, cgroups_, now);
  if (container.has_processes()) on_spawn_(container.family().leader);
}

void Pod::WindDown() {
  bool busy = false;
  for (Container& container : containers_) {
    if (IsSidecar(container)) continue;
    container.Terminate(*kill_at_);
    busy = busy || container.has_processes();
  }
  // The others may need the sidecars to the last, as each sidecar may need those before it.
  for (auto sidecar = containers_.rbegin(); !busy && sidecar != containers_.rend(); ++sidecar) {
    sidecar->Terminate(*kill_at_);
    busy = sidecar->has_processes();
  }
}

std::optional<Instant> Pod::RestartTime(const Container& container) const {
  if (kill_at_ || !IsSidecar(container) || container.state() != State::kEnded) return std::nullopt;
  constexpr int kMostDoublings = 8;
  return container.ended_at() + BoundedSeconds(1 << std::min(sidecar_restarts_, kMostDoublings));
}

const Container* Pod::Culprit() const {
  const Container* first = nullptr;
  for (const Container& container : containers_) {
    if (FailsThePod(container) && (first == nullptr || container.ended_at() < first->ended_at())) {
      first = &container;
    }
  }
  return first;
}

Instant Pod::AfterGrace(Instant now) const { return now + BoundedSeconds(spec_.grace_seconds()); }

}  // namespace armada
