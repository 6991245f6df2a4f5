#include "cli/signals.h"

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

#include "cli/ui/command.h"
#include "cli/ui/terminal.h"

namespace armada {
namespace {

// `timeout` and CI runners signal a process and then its group, which is one request.
constexpr auto kEcho = std::chrono::milliseconds(500);
constexpr timespec kPatience{.tv_sec = 10};

[[noreturn]] void Exit(const siginfo_t& cause) {
  // A shell that saw the same Ctrl-C ends its script only if its child died of it.
  if (cause.si_signo == SIGINT && cause.si_code == SI_KERNEL) {
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
    pthread_sigmask(SIG_UNBLOCK, &interrupt, nullptr);
  }
  std::_Exit(kSignalBase + cause.si_signo);
}

}  // namespace

struct Interruption::State {
  void Listen(const sigset_t& handled) {
    siginfo_t first{};
    while (sigwaitinfo(&handled, &first) < 0) {
    }
    const auto since = std::chrono::steady_clock::now();
    std::unique_lock lock(mutex);
    cause = first;
    StartIfDue();

    while (true) {
      lock.unlock();
      const bool again = sigtimedwait(&handled, nullptr, &kPatience) > 0;
      lock.lock();
      if (again && std::chrono::steady_clock::now() - since > kEcho) Exit(first);
      if (!again && !cleaning_up) {
        PrintError("interrupted, and the server does not answer; it may yet run the jobs");
        Exit(first);
      }
    }
  }

  void StartIfDue() {
    if (cause.si_signo == 0 || !clean_up) return;
    cleaning_up = true;
    std::thread(std::exchange(clean_up, nullptr)).detach();
  }

  std::mutex mutex;
  siginfo_t cause{};
  std::function<void()> clean_up;
  bool cleaning_up = false;
};

Interruption::Interruption() : state_(std::make_shared<State>()) {
  sigset_t handled;
  sigemptyset(&handled);
  for (const int number : {SIGINT, SIGQUIT, SIGTERM}) sigaddset(&handled, number);
  struct sigaction hang_up{};
  sigaction(SIGHUP, nullptr, &hang_up);
  if (hang_up.sa_handler != SIG_IGN) sigaddset(&handled, SIGHUP);  // Not under nohup.
  pthread_sigmask(SIG_BLOCK, &handled, nullptr);
  std::signal(SIGPIPE, SIG_IGN);  // A closed output reads as an error, which also cleans up.
  std::thread([state = state_, handled] { state->Listen(handled); }).detach();
}

void Interruption::OnSignal(std::function<void()> clean_up) {
  const std::scoped_lock lock(state_->mutex);
  state_->clean_up = std::move(clean_up);
  state_->StartIfDue();
}

void Interruption::ExitIfInterrupted() const {
  const std::scoped_lock lock(state_->mutex);
  if (state_->cause.si_signo != 0) Exit(state_->cause);
}

void Interruption::YieldIfInterrupted() const {
  if (const std::scoped_lock lock(state_->mutex); state_->cause.si_signo == 0) return;
  while (true) pause();
}

}  // namespace armada
