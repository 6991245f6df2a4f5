#pragma once

// What /proc says of processes. One that is gone reads as empty.

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace armada {

struct ProcessStat {
  bool alive = false;
  pid_t parent = 0;
  std::uint64_t start_ticks = 0;  // Since boot. With the pid, it names one process.
};

ProcessStat ReadStat(pid_t pid);
// The start_ticks of a process that began now.
std::uint64_t TicksSinceBoot();

std::vector<pid_t> ListProcesses();

// The id most recently given to a process or thread, or 0 if the system does not say.
pid_t NewestPid();

// The soft RLIMIT_LOCKS, for a process that prlimit may not ask.
std::optional<std::int64_t> ReadLockLimit(pid_t pid);

// Whether the process's descriptor `fd` is the file at `path`.
bool HasOpen(pid_t pid, int fd, std::string_view path);

// What the processes hold in memory. Pages that they share after a fork count for each.
std::int64_t ResidentBytes(std::span<const pid_t> pids);
// The part that could not be dropped, with shared pages divided among their users. Slower.
std::int64_t OwnedBytes(std::span<const pid_t> pids);

// Gives back the pages of our program that were needed only to start it, and forgets our own peak.
// The kernel counts that peak into each child's, so it is the least that a job can be seen to use.
void ShrinkThisProcess();

}  // namespace armada
