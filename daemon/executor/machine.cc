#include "daemon/executor/machine.h"

#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

#include "core/base/files.h"
#include "core/base/names.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "core/scheduler/policy.h"
#include "core/spec/quantity.h"

namespace armada {
namespace {

constexpr std::int64_t kOneCpu = 1000;

std::int64_t UsableCpus() {
  cpu_set_t set;
  return sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set)
                                                     : sysconf(_SC_NPROCESSORS_ONLN);
}

std::int64_t DiskBytes(const std::string& folder) {
  const std::optional<DiskSpace> space = SpaceAt(folder);
  return space ? space->total_bytes : 0;
}

// As Kubernetes names it.
std::string Architecture() {
  utsname system{};
  uname(&system);
  const std::string machine = system.machine;
  return machine == "x86_64" ? "amd64" : machine == "aarch64" ? "arm64" : machine;
}

}  // namespace

std::int64_t CpuLimitMillis(const CgroupPlace& place, std::int64_t ceiling) {
  for (const std::string& folder : place.folders) {
    const std::string text = place.unified ? ReadControl(folder, "cpu.max")
                                           : ReadControl(folder, "cpu.cfs_quota_us") + " " +
                                                 ReadControl(folder, "cpu.cfs_period_us");
    const std::vector<std::string_view> fields = Split(text, ' ');
    const std::int64_t quota = ParseInt(fields.front()).value_or(0);
    const std::int64_t period = ParseInt(fields.back()).value_or(0);
    if (quota > 0 && period > 0) ceiling = std::min(ceiling, quota * kOneCpu / period);
  }
  return ceiling;
}

std::int64_t MemoryLimitBytes(const CgroupPlace& place, std::int64_t ceiling) {
  for (const std::string& folder : place.folders) {
    const std::string text =
        ReadControl(folder, place.unified ? "memory.max" : "memory.limit_in_bytes");
    ceiling = std::min(ceiling, ParseInt(text).value_or(ceiling));
  }
  return ceiling;
}

logv1::NodesDeclared DescribeMachine(const NodeOverrides& overrides, const std::string& folder) {
  const std::string host = Printable(HostName());
  NodeOverrides all = overrides;
  // At least one, or a job that states nothing could never run under a fractional quota.
  all.resources.emplace(
      kCpu, std::max(kOneCpu, CpuLimitMillis(OwnCgroup("cpu"), UsableCpus() * kOneCpu)));
  all.resources.emplace(kMemory, MemoryLimitBytes(OwnCgroup("memory"),
                                                  sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)));
  all.resources.emplace(kEphemeralStorage, DiskBytes(folder));
  all.labels.emplace("kubernetes.io/hostname", host);
  all.labels.emplace("kubernetes.io/os", "linux");
  all.labels.emplace("kubernetes.io/arch", Architecture());
  all.labels.emplace(kPoolLabel, all.pool);
  all.labels[std::string(kExecutorLabel)] = kLocalExecutor;

  logv1::NodesDeclared nodes;
  nodes.set_executor(std::string(kLocalExecutor));
  logv1::Node& node = *nodes.add_nodes();
  node.set_name(host);
  node.set_pool(all.pool);
  node.set_cordoned(all.cordoned);
  node.mutable_taints()->Add(all.taints.begin(), all.taints.end());
  for (const auto& [resource, amount] : all.resources) {
    logv1::Amount& capacity = *node.add_capacity();
    capacity.set_resource(resource);
    capacity.set_amount(amount);
  }
  for (const auto& [key, value] : all.labels) {
    logv1::Label& label = *node.add_labels();
    label.set_key(key);
    label.set_value(value);
  }
  return nodes;
}

}  // namespace armada
