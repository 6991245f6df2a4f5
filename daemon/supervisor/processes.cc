#include "daemon/supervisor/processes.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "daemon/supervisor/procfs.h"

namespace armada {
namespace {

// Tags have these top bits, so that they are far above any real limit and below "unlimited".
constexpr unsigned kMarkShift = 60;
constexpr Tag kMark = 0x4;

// The most process ids that are tried one by one rather than listed from /proc.
constexpr pid_t kMostProbes = 512;

// Visits each id given out after `after`, and goes on until no new one appears, so that a process
// cannot hide by forking and exiting while we look. False if there are too many for that.
template <typename Visit>
bool ProbeNewIds(pid_t& after, const Visit& visit) {
  const pid_t start = after;
  for (pid_t newest = NewestPid(); newest != after; newest = NewestPid()) {
    if (newest < after || newest - start > kMostProbes) return false;
    while (after < newest) visit(++after);
  }
  return true;
}

bool Contains(std::span<const pid_t> pids, pid_t pid) {
  return std::ranges::find(pids, pid) != pids.end();
}

// The machine's processes. Within a short time only new ids are looked at, so that stopping a
// thousand jobs does not read /proc a thousand times.
class ProcessTable {
 public:
  struct Entry {
    pid_t session = 0;
    std::optional<Tag> tag;
    bool stray = false;  // It descends from us and has no tag.
  };

  const absl::flat_hash_map<pid_t, Entry>& Refresh() {
    constexpr auto kLifetime = std::chrono::milliseconds(40);
    const auto add_new = [this](pid_t pid) {
      entries_.erase(pid);
      if (tgkill(pid, pid, 0) == 0) Add(pid, {});  // Not a thread.
    };
    const auto now = std::chrono::steady_clock::now();
    if (now - listed_at_ < kLifetime && newest_ != 0 && ProbeNewIds(newest_, add_new)) {
      return entries_;
    }
    listed_at_ = now;
    newest_ = NewestPid();
    const auto earlier = std::exchange(entries_, {});
    for (const pid_t pid : ListProcesses()) Add(pid, earlier);
    ProbeNewIds(newest_, add_new);
    return entries_;
  }

 private:
  void Add(pid_t pid, const absl::flat_hash_map<pid_t, Entry>& earlier) {
    Entry entry{getsid(pid), TagOf(pid)};
    if (entry.session < 0) return;
    // Nothing joins or leaves a subreaper's descendants, so that is worked out only once.
    const auto known = earlier.find(pid);
    const bool same = known != earlier.end() && known->second.session == entry.session &&
                      known->second.tag == entry.tag;
    entry.stray = same ? known->second.stray : !entry.tag && DescendsFromUs(pid);
    entries_[pid] = entry;
  }

  static bool DescendsFromUs(pid_t pid) {
    constexpr int kDeepest = 1000;
    for (int depth = 0; pid > 1 && depth < kDeepest; ++depth) {
      pid = ReadStat(pid).parent;
      if (pid == getpid()) return true;
    }
    return false;
  }

  absl::flat_hash_map<pid_t, Entry> entries_;
  std::chrono::steady_clock::time_point listed_at_;
  pid_t newest_ = 0;
};

bool WritesToItsFiles(pid_t pid, const Family& family) {
  return std::ranges::any_of(family.files, [&](std::string_view file) {
    return HasOpen(pid, STDOUT_FILENO, file) || HasOpen(pid, STDERR_FILENO, file);
  });
}

// Moves the strays that are kin to `members` there.
void AdoptStrays(Family& family, std::vector<pid_t> strays, std::vector<pid_t>& members) {
  const auto adopt = [&](pid_t pid) {
    const ProcessStat stat = ReadStat(pid);
    const pid_t session = getsid(pid);
    if (!stat.alive || kill(pid, 0) != 0) return true;
    if (!Contains(family.other_sessions, session)) {
      if (!Contains(members, stat.parent) &&
          (stat.parent != getpid() || !WritesToItsFiles(pid, family))) {
        return false;
      }
      family.other_sessions.push_back(session);
    }
    members.push_back(pid);
    return true;
  };
  while (std::erase_if(strays, adopt) > 0) {
  }
}

}  // namespace

Tag TagFor(Id run, std::size_t container) {
  return kMark << kMarkShift | ((run.low + container) & ((Tag{1} << kMarkShift) - 1));
}

std::optional<Tag> TagOf(pid_t pid) {
  rlimit limit{};
  if (prlimit(pid, RLIMIT_LOCKS, nullptr, &limit) != 0) {
    // A process that changed its user may refuse this call, though we could signal it.
    if (errno != EPERM || kill(pid, 0) != 0) return std::nullopt;
    limit.rlim_cur = ReadLockLimit(pid).value_or(0);
  }
  return limit.rlim_cur >> kMarkShift == kMark ? std::optional(limit.rlim_cur) : std::nullopt;
}

void TagThisProcess(Tag tag) {
  const rlimit limit{tag, RLIM_INFINITY};
  setrlimit(RLIMIT_LOCKS, &limit);
}

void UntagThisProcess() { TagThisProcess(RLIM_INFINITY); }

std::vector<pid_t> FindMembers(Family& family) {
  static ProcessTable table;  // The supervisor has one thread.
  constexpr int kMostLooks = 4;
  std::vector<pid_t> members;
  // One that has just gone may have forked after the table was read.
  bool unsure = true;
  for (int look = 0; members.empty() && unsure && look < kMostLooks; ++look) {
    const pid_t newest = NewestPid();
    std::vector<pid_t> strays;
    for (const auto& [pid, entry] : table.Refresh()) {
      if (entry.tag == family.tag || (family.leader != 0 && entry.session == family.leader)) {
        if (kill(pid, 0) == 0 && ReadStat(pid).alive) members.push_back(pid);
      } else if (entry.stray) {
        strays.push_back(pid);
      }
    }
    AdoptStrays(family, std::move(strays), members);
    unsure = NewestPid() != newest;
  }
  return members;
}

bool MayHaveMembers(const Family& family) {
  bool found = false;
  pid_t after = family.leader;
  const bool probed = ProbeNewIds(after, [&](pid_t pid) {
    const pid_t session = getsid(pid);
    if (found || session < 0) return;
    const std::optional<Tag> tag = TagOf(pid);
    found =
        session == family.leader || (tag ? *tag == family.tag : ReadStat(pid).parent == getpid());
  });
  return found || !probed;
}

void SignalMembers(const Family& family, std::span<const pid_t> members, int signal) {
  // A signal to the group also reaches the children that its members are forking right now.
  bool in_group = false;
  for (const pid_t pid : members) {
    if (family.leader != 0 && getpgid(pid) == family.leader) {
      in_group = true;
    } else {
      kill(pid, signal);
    }
  }
  if (in_group) kill(-family.leader, signal);
}

}  // namespace armada
