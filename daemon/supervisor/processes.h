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
#include <string_view>
#include <vector>

#include "core/base/ids.h"

namespace armada {

using Tag = std::uint64_t;

Tag TagFor(Id run, std::size_t container);
std::optional<Tag> TagOf(pid_t pid);

void TagThisProcess(Tag tag);
// For a daemon that a job happened to start, and that must not end with the job.
void UntagThisProcess();

// A container's processes: those with its tag, and those in the session that its first one leads.
// su and sudo drop both, so it also has their descendants, the sessions that those were seen in,
// and orphans of ours that write to its files.
struct Family {
  Tag tag = 0;
  pid_t leader = 0;
  std::vector<std::string_view> files;
  std::vector<pid_t> other_sessions;
};

// The living members that we may signal. Calls close in time share one reading of /proc.
std::vector<pid_t> FindMembers(Family& family);

// A cheap test that is never wrongly false, for a family only moments old.
bool MayHaveMembers(const Family& family);

// Sends `signal` once to each of `members`.
void SignalMembers(const Family& family, std::span<const pid_t> members, int signal);

}  // namespace armada
