#pragma once

#include <chrono>
#include <future>
#include <memory>
#include <mutex>

#include "daemon/host/engine_host.h"
#include "daemon/metrics/census.h"

namespace armada {

class Replica;

// Gets a census from the engine or, where there is none, from the follower's JobDb. It waits for no
// commit, so it answers while the store does not. Thread-safe.
class CensusTaker {
 public:
  // `replica` may be null.
  CensusTaker(EngineHost& engine, Replica* replica) : engine_(engine), replica_(replica) {}

  // Null if neither can be had within a few seconds.
  std::shared_ptr<const Census> Take();

 private:
  using Clock = std::chrono::steady_clock;

  struct Answer {
    std::shared_ptr<const Census> census;
    Clock::time_point good_until;
  };
  class Request;

  EngineHost& engine_;
  Replica* const replica_;
  std::mutex mutex_;
  std::shared_future<Answer> latest_;
};

}  // namespace armada
