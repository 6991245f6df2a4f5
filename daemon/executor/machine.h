#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/api/proto/armadad/log.pb.h"
#include "daemon/supervisor/cgroups.h"

namespace armada {

namespace logv1 = ::armadad::log::v1;

inline constexpr std::string_view kDefaultPool = "default";

// What the configuration says of this machine, over what is detected.
struct NodeOverrides {
  std::map<std::string, std::int64_t> resources;
  std::map<std::string, std::string> labels;
  std::vector<logv1::Taint> taints;
  std::string pool{kDefaultPool};
  bool cordoned = false;
  std::vector<std::string> gpus;  // Their ids. `resources` has their number.
};

// This machine as a node: the cpus and memory that this process may use, and the size of the disk
// that holds `folder`.
logv1::NodesDeclared DescribeMachine(const NodeOverrides& overrides, const std::string& folder);

// The tightest limit on a cgroup and its ancestors, or `ceiling` if that is lower.
std::int64_t CpuLimitMillis(const CgroupPlace& place, std::int64_t ceiling);
std::int64_t MemoryLimitBytes(const CgroupPlace& place, std::int64_t ceiling);

}  // namespace armada
