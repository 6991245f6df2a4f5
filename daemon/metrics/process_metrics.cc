#include "daemon/metrics/process_metrics.h"

#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <ctime>
#include <filesystem>

#include "core/base/files.h"
#include "core/base/text.h"

namespace armada {
namespace {

void AddMemory(Exposition& page) {
  const std::string text = ReadFile("/proc/self/statm").value_or("");
  const std::vector<std::string_view> pages = Split(text, ' ');
  if (pages.size() < 2) return;
  const auto bytes = [](std::string_view count) {
    return static_cast<double>(ParseInt(count).value_or(0) * sysconf(_SC_PAGESIZE));
  };
  page.Gauge("process_virtual_memory_bytes", "The size of the address space.").Add(bytes(pages[0]));
  page.Gauge("process_resident_memory_bytes", "Memory that is resident.").Add(bytes(pages[1]));
}

void AddOpenFiles(Exposition& page) {
  std::error_code error;
  int count = -1;  // The listing is itself among them.
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error);
       !error && entry != std::filesystem::directory_iterator(); entry.increment(error)) {
    ++count;
  }
  if (!error) page.Gauge("process_open_fds", "Open file descriptors.").Add(count);
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    page.Gauge("process_max_fds", "The limit on open file descriptors.")
        .Add(static_cast<double>(limit.rlim_cur));
  }
}

}  // namespace

void AddProcessMetrics(Exposition& page, Time started) {
  page.Counter("process_cpu_seconds_total", "User and system time.")
      .Add(static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  page.Gauge("process_start_time_seconds", "When the daemon started, since 1970.")
      .Add(std::chrono::duration<double>(started.time_since_epoch()).count());
  AddMemory(page);
  AddOpenFiles(page);
}

}  // namespace armada
