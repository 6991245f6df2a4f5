#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/engine/engine.h"
#include "core/simulator/results.h"
#include "core/simulator/scenario.h"

namespace armada {

// The resources that nodes or pools have, by name.
std::vector<std::string> SampledResources(const Scenario& scenario);

// How many of one queue's jobs wait, and how many run in each pool.
struct JobCounts {
  std::int64_t queued = 0;
  std::vector<std::int64_t> running;  // By PoolId.
};

// Reads how the queues stand from the engine, and passes on what has changed.
class Sampler {
 public:
  Sampler(const Scenario& scenario, std::function<void(const Sample&)> observer);

  // `counts` is by QueueId.
  void Take(Duration time, Engine& engine, std::span<const JobCounts> counts);

 private:
  std::vector<std::string> resources_;
  std::function<void(const Sample&)> observer_;
  std::vector<Sample::Figures> last_;  // By pool, then by queue.
};

}  // namespace armada
