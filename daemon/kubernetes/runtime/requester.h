#pragma once

#include <functional>

#include "daemon/kubernetes/runtime/run_context.h"

namespace armada {

// Makes one run's requests, one at a time, so that none overtakes another. The run is advanced
// whenever this becomes ready. It must not be destroyed while it is busy, unless the loop has
// stopped.
class Requester {
 public:
  Requester(RunContext& context, Id run) : context_(context), run_(run) {}

  bool busy() const { return busy_; }
  bool ready() const { return !busy_ && TaskLoop::Clock::now() >= rest_until_; }

  // `done` is called on the loop's thread.
  void Send(KubeRequest request, std::function<void(const KubeReply&)> done);

  // Rests twice as long as the last time, up to a bound.
  void BackOff();
  // The same, with a warning if the server was reached. `action` is such as "delete pod a/b".
  void BackOff(std::string_view action, const KubeReply& reply);
  // Ends a rest, and makes the next one short.
  void Hurry();

 private:
  RunContext& context_;
  Id run_;
  bool busy_ = false;
  int failures_ = 0;
  Instant rest_until_;
};

}  // namespace armada
