#pragma once

#include <functional>
#include <memory>

namespace armada {

// Turns SIGINT, SIGTERM and SIGHUP into a request to clean up; a second one ends the process.
// Make it before any other thread is started. It holds until the process ends.
class Interruption {
 public:
  Interruption();

  // `clean_up` runs on a thread of its own at the first signal, or now if that has already come.
  void OnSignal(std::function<void()> clean_up);

  // The exit code that tells of the signal, or 0 if none has come.
  int exit_code() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace armada
