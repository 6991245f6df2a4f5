#include "daemon/supervisor/steps.h"

#include <unistd.h>

#include <utility>

#include "core/base/text.h"
#include "daemon/supervisor/exit_codes.h"

namespace armada {
namespace {

using State = Container::State;

constexpr auto kLongestHurriedCollect = std::chrono::seconds(30);
constexpr std::size_t kMaxMessageBytes = 1000;

}  // namespace

Steps::Steps(Id run, const supervisor::PodSpec& pod, const MemoryCgroups& cgroups,
             std::function<void(pid_t)> on_spawn)
    : cgroups_(cgroups), on_spawn_(std::move(on_spawn)) {
  if (TagCount(pod) == 0) return;
  std::size_t index = pod.containers_size();
  if (pod.has_checkout()) checkout_ = Step{{pod.checkout(), TagFor(run, index++)}};
  if (pod.has_collect()) collect_ = Step{{pod.collect(), TagFor(run, index)}};
  settings_.set_umask(077);
  if (pod.has_settings()) settings_.mutable_settings()->set_nice(pod.settings().nice());
}

int Steps::TagCount(const supervisor::PodSpec& pod) {
  return (pod.has_checkout() ? 1 : 0) + (pod.has_collect() ? 1 : 0);
}

std::vector<Tag> Steps::tags() const {
  std::vector<Tag> tags;
  for (const std::optional<Step>* step : {&checkout_, &collect_}) {
    if (*step) tags.push_back((*step)->process.family().tag);
  }
  return tags;
}

void Steps::Advance(Instant now) {
  for (std::optional<Step>* step : {&checkout_, &collect_}) {
    if (!*step) continue;
    (*step)->process.Advance(now);
    Settle(**step);
  }
}

std::optional<Instant> Steps::NextAdvance() const {
  if (checkout_ && checkout_->process.has_processes()) return checkout_->process.NextAdvance();
  if (!collect_ || !collect_->process.has_processes()) return std::nullopt;
  const std::optional<Instant> next = collect_->process.NextAdvance();
  return next ? next : give_up_at_;
}

bool Steps::OnExit(pid_t pid, int status, Instant now) {
  for (std::optional<Step>* step : {&checkout_, &collect_}) {
    if (!*step) continue;
    Container& process = (*step)->process;
    if (process.state() != State::kRunning || process.family().leader != pid) continue;
    process.OnExit(status, now, now + std::chrono::seconds(1));
    return true;
  }
  return false;
}

StatusOr<bool> Steps::CheckOut(Instant now) {
  if (!checkout_) return true;
  Start(*checkout_, now);
  if (!checkout_->failure) return checkout_->settled;
  return FailedPrecondition("cannot make the job's checkout: {}", *checkout_->failure);
}

void Steps::AbandonCheckout(Instant now) {
  if (checkout_) checkout_->process.Terminate(now);
}

void Steps::Collect(Instant now) {
  if (!collect_) return;
  Start(*collect_, now);
  if (hurried_ && !give_up_at_) give_up_at_ = now + kLongestHurriedCollect;
  if (give_up_at_ && now >= *give_up_at_) collect_->process.Terminate(now);
}

bool Steps::busy() const {
  return (checkout_ && checkout_->process.has_processes()) ||
         (collect_ && collect_->process.has_processes());
}

void Steps::Amend(v1::Outcome& outcome) const {
  if (!collect_ || !collect_->failure) return;
  if (outcome.cause() == v1::CAUSE_EXITED && outcome.exit_code() == 0) {
    outcome.set_exit_code(kOwnFailure);
  }
  outcome.set_message(fmt::format("{}{}cannot keep the job's outputs: {}", outcome.message(),
                                  outcome.message().empty() ? "" : "; ", *collect_->failure));
}

void Steps::Start(Step& step, Instant now) {
  if (step.process.state() != State::kWaiting) return;
  step.process.Start(settings_, cgroups_, now);
  if (step.process.has_processes()) on_spawn_(step.process.family().leader);
  Settle(step);
}

void Steps::Settle(Step& step) {
  if (step.process.state() != State::kEnded || std::exchange(step.settled, true)) return;
  const std::string& log = step.process.spec().error_file();
  if (step.process.failed()) {
    const std::string said = ReadFile(log).value_or("");
    step.failure =
        said.empty() ? step.process.outcome().message() : Excerpt(Trim(said), kMaxMessageBytes);
  }
  unlink(log.c_str());
}

}  // namespace armada
