#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "daemon/supervisor/cgroups.h"

namespace armada {

// What an engine's container uses, as sampled from its cgroup. Its processes are not ours, so
// their end tells us nothing. Reads as zero where it has no cgroup on this machine.
class ContainerUsage {
 public:
  explicit ContainerUsage(std::string id) : id_(std::move(id)) {}

  void Sample();

  std::int64_t peak_bytes() const { return peak_bytes_; }
  std::int64_t cpu_time_us() const { return cpu_time_us_; }

 private:
  void Locate();

  std::string id_;  // The engine's, which it puts in the cgroup's name.
  int searches_ = 0;
  CgroupPlace place_;
  std::int64_t peak_bytes_ = 0;
  std::int64_t cpu_time_us_ = 0;
};

}  // namespace armada
