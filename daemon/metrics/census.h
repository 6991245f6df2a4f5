#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/engine/engine.h"
#include "daemon/metrics/exposition.h"
#include "daemon/metrics/labels.h"

namespace armada {

// Jobs, resources and nodes at one moment. It is taken on the thread that owns them, and turned
// into text on another.
class Census {
 public:
  explicit Census(const JobDb& db);
  // With what only a leader knows: shares, floating resources, and who is connected.
  explicit Census(Engine& engine);

  void AddTo(Exposition& page, NameLabels& labels) const;

 private:
  struct Jobs {
    std::string queue;
    std::uint64_t queued = 0;
    std::uint64_t blocked = 0;
    std::uint64_t running = 0;
    std::uint64_t forwarded = 0;
  };
  struct Holding {
    std::string queue;
    PoolId pool = 0;
    Resources amounts;
  };
  struct PoolUse {
    std::string name;
    Resources capacity;
    Resources allocated;
    std::map<std::string_view, std::uint32_t> nodes;  // By state.
  };
  struct Floating {
    std::string pool;
    std::string resource;
    std::int64_t amount = 0;
  };

  void AddJobs(Exposition& page, NameLabels& labels) const;
  void AddResources(Exposition& page, NameLabels& labels) const;
  void AddShares(Exposition& page, NameLabels& labels) const;
  void AddFleet(Exposition& page, NameLabels& labels) const;

  std::vector<std::string> resource_names_;
  std::vector<Jobs> jobs_;  // Of the queues that have any.
  std::vector<Holding> holdings_;
  std::vector<PoolUse> pools_;  // By PoolId.

  bool of_leader_ = false;
  std::vector<Floating> floating_;
  std::vector<std::pair<std::string, QueueShare>> shares_;  // With the queue's name.
  std::uint32_t executors_ = 0;
  std::uint32_t connected_executors_ = 0;
};

}  // namespace armada
