#pragma once

// Finds every process that a container has started, with or without a cgroup.
//
// A child can leave its parent, its process group and its session, and clear its environment. But
// it keeps its resource limits, and Linux has long ignored one of them, RLIMIT_LOCKS. So each
// container starts with that limit set to a number of its own: its tag.

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/base/ids.h"

namespace armada {

using Tag = std::uint64_t;

Tag TagFor(Id run, std::size_t container);
std::optional<Tag> TagOf(pid_t pid);

// Safe between fork and exec.
void TagThisProcess(Tag tag);
// For a daemon that a job happened to start, and that must not end with the job.
void UntagThisProcess();

// A container's processes: those with its tag, and those in the session that its first one leads.
struct Family {
  Tag tag = 0;
  pid_t leader = 0;
};

// The living members that we may signal. Reads all of /proc.
std::vector<pid_t> FindMembers(const Family& family);

// A cheap test that is never wrongly false, for a family only moments old.
bool MayHaveMembers(const Family& family);

// Sends `signal` once to each of `members`.
void SignalMembers(const Family& family, std::span<const pid_t> members, int signal);

// Every tagged process, from one reading of /proc.
using Census = absl::flat_hash_map<Tag, std::vector<pid_t>>;
Census TakeCensus();

// Gives back the pages of our program that were needed only to start it, and forgets our own peak.
// The kernel counts that peak into each child's, so it is the least that a job can be seen to use.
void ShrinkThisProcess();

// When the process started, in ticks since boot, or 0. With the pid, it names one process.
std::uint64_t StartTicks(pid_t pid);

// What the processes hold in memory. Pages that they share after a fork count for each.
std::int64_t ResidentBytes(std::span<const pid_t> pids);
// The part that could not be dropped, with shared pages divided among their users. Slower.
std::int64_t OwnedBytes(std::span<const pid_t> pids);

}  // namespace armada
