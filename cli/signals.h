#pragma once

#include <functional>
#include <memory>

namespace armada {

// Turns SIGINT, SIGTERM, SIGHUP and SIGQUIT into a request to clean up. A second one ends the
// process, and so does the first if no way to clean up is known within a few seconds. Make it
// before any other thread is started. It holds until the process ends.
class Interruption {
 public:
  Interruption();

  // `clean_up` runs on a thread of its own at the first signal, or now if that has already come.
  void OnSignal(std::function<void()> clean_up);

  // If a signal has come, ends the process as that signal asks.
  void ExitIfInterrupted() const;

  // If a signal has come, never returns: ending the process is left to `clean_up`.
  void YieldIfInterrupted() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace armada
