#pragma once

// What a simulation gives. Times count from its start.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/time.h"

namespace armada {

// How a queue stands in a pool after a round. It holds until the next sample of the two.
struct Sample {
  struct Figures {
    std::int64_t queued = 0;  // For any pool.
    std::int64_t running = 0;
    double fair_share = 0;
    double capped_share = 0;
    double demand = 0;
    double actual_share = 0;
    std::vector<std::int64_t> allocated;  // In the order of SampledResources, guests included.

    bool operator==(const Figures&) const = default;
  };

  Duration time{};
  std::string_view pool;
  std::string_view queue;
  const Figures& figures;
};

// From submit to placement, of each run.
struct Waits {
  Duration mean{};
  Duration p50{};
  Duration p90{};
  Duration p99{};
  Duration max{};
};

struct QueueResult {
  std::string name;
  double weight = 1;
  std::int64_t jobs = 0;  // In the workload; one that is submitted again counts once.
  std::int64_t finished = 0;
  std::int64_t runs = 0;
  std::int64_t preemptions = 0;
  Duration lost{};  // How long the preempted runs had held their room.
  Duration last_finish{};
  Waits waits;
};

struct PoolResult {
  std::string name;
  std::int64_t nodes = 0;
  std::map<std::string, double> utilisation;  // By resource: the mean fraction that jobs held.
};

struct Results {
  bool complete = true;  // Or else the time to stop at came first.
  Duration makespan{};   // Until the last job finished, or until that time.
  std::int64_t seed = 0;
  std::int64_t jobs = 0;
  std::int64_t finished = 0;
  std::int64_t rounds = 0;
  std::vector<PoolResult> pools;
  std::vector<QueueResult> queues;
};

}  // namespace armada
