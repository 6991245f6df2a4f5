#include "daemon/supervisor/container_usage.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "core/base/text.h"
#include "daemon/supervisor/procfs.h"

namespace armada {

void ContainerUsage::Locate() {
  constexpr std::size_t kMaxMountsBytes = std::size_t{64} << 20U;
  for (const pid_t pid : ListProcesses()) {
    const std::string cgroups = ReadFile(fmt::format("/proc/{}/cgroup", pid)).value_or("");
    // podman's monitor can have a cgroup named after the container too.
    if (cgroups.find(id_) == std::string::npos ||
        cgroups.find("conmon-" + id_) != std::string::npos) {
      continue;
    }
    place_ = FindCgroup("cpuacct", cgroups,
                        ReadFile("/proc/self/mountinfo", kMaxMountsBytes).value_or(""));
    std::erase_if(place_.folders,
                  [&](const std::string& folder) { return folder.find(id_) == std::string::npos; });
    return;
  }
}

void ContainerUsage::Sample() {
  // Ever more seldom, since it may never be found.
  if (place_.folders.empty() && !id_.empty() &&
      std::has_single_bit(static_cast<unsigned>(++searches_))) {
    Locate();
  }
  if (place_.folders.empty()) return;

  const std::string members = ReadControl(place_.folders.front(), "cgroup.procs");
  std::vector<pid_t> pids;
  for (const std::string_view line : Split(members, '\n')) {
    if (const auto pid = ParseInt(line)) pids.push_back(static_cast<pid_t>(*pid));
  }
  peak_bytes_ = std::max(peak_bytes_, ResidentBytes(pids));

  const std::string& top = place_.folders.back();
  std::int64_t used_us = 0;
  if (place_.unified) {
    constexpr std::string_view kField = "usage_usec ";
    const std::string stat = ReadControl(top, "cpu.stat");
    for (const std::string_view line : Split(stat, '\n')) {
      if (line.starts_with(kField)) used_us = ParseInt(line.substr(kField.size())).value_or(0);
    }
  } else {
    used_us = ParseInt(ReadControl(top, "cpuacct.usage")).value_or(0) / 1000;
  }
  cpu_time_us_ = std::max(cpu_time_us_, used_us);
}

}  // namespace armada
