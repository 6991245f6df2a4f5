#include "cli/signals.h"

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

#include "cli/ui/command.h"

namespace armada {

struct Interruption::State {
  void StartIfDue() {
    if (signal != 0 && clean_up) std::thread(std::exchange(clean_up, nullptr)).detach();
  }

  std::mutex mutex;
  int signal = 0;
  std::function<void()> clean_up;
};

Interruption::Interruption() : state_(std::make_shared<State>()) {
  sigset_t handled;
  sigemptyset(&handled);
  sigaddset(&handled, SIGINT);
  sigaddset(&handled, SIGTERM);
  struct sigaction hang_up{};
  sigaction(SIGHUP, nullptr, &hang_up);
  if (hang_up.sa_handler != SIG_IGN) sigaddset(&handled, SIGHUP);  // Not under nohup.
  pthread_sigmask(SIG_BLOCK, &handled, nullptr);

  std::thread([state = state_, handled] {
    // `timeout` and CI runners signal a process and then its group, which is one request.
    constexpr auto kEcho = std::chrono::milliseconds(500);
    std::chrono::steady_clock::time_point first;
    for (int signal = 0; sigwait(&handled, &signal) == 0;) {
      const std::scoped_lock lock(state->mutex);
      if (state->signal == 0) {
        first = std::chrono::steady_clock::now();
        state->signal = signal;
        state->StartIfDue();
      } else if (std::chrono::steady_clock::now() - first > kEcho) {
        std::_Exit(kSignalBase + signal);
      }
    }
  }).detach();
}

void Interruption::OnSignal(std::function<void()> clean_up) {
  const std::scoped_lock lock(state_->mutex);
  state_->clean_up = std::move(clean_up);
  state_->StartIfDue();
}

int Interruption::exit_code() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->signal == 0 ? 0 : kSignalBase + state_->signal;
}

}  // namespace armada
