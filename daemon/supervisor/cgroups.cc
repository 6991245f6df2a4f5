#include "daemon/supervisor/cgroups.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <utility>

#include "core/base/text.h"

namespace armada {
namespace {

constexpr std::string_view kJobPrefix = "/armada-job-";

bool Lists(std::string_view list, char separator, std::string_view word) {
  const std::vector<std::string_view> words = Split(list, separator);
  return std::ranges::find(words, word) != words.end();
}

// Lines are "<id>:<controllers>:<path>". Version 2 has no controllers there.
std::optional<std::string_view> PathIn(std::string_view cgroups, std::string_view controller) {
  for (const std::string_view line : Split(cgroups, '\n')) {
    const std::vector<std::string_view> fields = Split(line, ':');
    if (fields.size() >= 3 && Lists(fields[1], ',', controller)) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  return std::nullopt;
}

bool WriteControl(const std::string& folder, std::string_view file, std::int64_t value) {
  const StatusOr<Fd> fd = OpenFile(fmt::format("{}/{}", folder, file), O_WRONLY);
  return fd.ok() && WriteAll(fd->get(), std::to_string(value)).ok();
}

bool CanHoldChildren(const std::string& folder, bool unified) {
  return access(folder.c_str(), W_OK) == 0 &&
         access((folder + "/cgroup.procs").c_str(), W_OK) == 0 &&
         (!unified || Lists(ReadControl(folder, "cgroup.subtree_control"), ' ', "memory"));
}

bool IsUnlimited(const std::string& folder) {
  return std::ranges::all_of(std::array{"memory.max", "memory.high", "cpu.max"}, [&](auto file) {
    const std::string limit = ReadControl(folder, file);
    return limit.empty() || limit.starts_with("max");
  });
}

}  // namespace

CgroupPlace FindCgroup(std::string_view controller, std::string_view cgroups,
                       std::string_view mounts) {
  std::optional<std::string_view> path = PathIn(cgroups, controller);
  CgroupPlace place{.unified = !path};
  if (place.unified) path = PathIn(cgroups, "");
  if (!path) return place;

  // Lines are "<id> <parent> <device> <root> <mount point> ... - <type> <source> <options>".
  for (const std::string_view line : Split(mounts, '\n')) {
    const std::vector<std::string_view> fields = Split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    if (place.unified ? type != "cgroup2"
                      : type != "cgroup" || !Lists(fields.back(), ',', controller)) {
      continue;
    }
    // A container may have only its own part of the hierarchy mounted.
    const std::string_view root = fields[3] == "/" ? "" : fields[3];
    if (!path->starts_with(root)) continue;
    std::string_view below = path->substr(root.size());
    if (below == "/") below = "";
    if ((!below.empty() && !below.starts_with('/')) || below.starts_with("/..")) continue;
    for (; !below.empty(); below = below.substr(0, below.rfind('/'))) {
      place.folders.push_back(fmt::format("{}{}", fields[4], below));
    }
    place.folders.emplace_back(fields[4]);
    break;
  }
  return place;
}

CgroupPlace OwnCgroup(std::string_view controller) {
  constexpr std::size_t kMaxBytes = std::size_t{64} << 20U;
  return FindCgroup(controller, ReadFile("/proc/self/cgroup").value_or(""),
                    ReadFile("/proc/self/mountinfo", kMaxBytes).value_or(""));
}

void LeaveJobCgroup() {
  const std::vector<std::string> folders = OwnCgroup("memory").folders;
  if (folders.size() > 1 && folders[0].starts_with(folders[1] + std::string(kJobPrefix))) {
    WriteControl(folders[1], "cgroup.procs", getpid());
  }
}

std::string ReadControl(const std::string& folder, std::string_view file) {
  return std::string(Trim(ReadFile(fmt::format("{}/{}", folder, file)).value_or("")));
}

MemoryCgroup::MemoryCgroup(std::string folder, bool unified, Fd members)
    : folder_(std::move(folder)), unified_(unified), members_(std::move(members)) {}

MemoryCgroup::~MemoryCgroup() { rmdir(folder_.c_str()); }

bool MemoryCgroup::KilledForMemory() const {
  const std::string events =
      ReadControl(folder_, unified_ ? "memory.events" : "memory.oom_control");
  return std::ranges::any_of(Split(events, '\n'), [](std::string_view line) {
    return line.starts_with("oom_kill ") && line != "oom_kill 0";
  });
}

MemoryCgroups::MemoryCgroups(const CgroupPlace& place) : unified_(place.unified) {
  const std::vector<std::string>& folders = place.folders;
  if (!folders.empty() && CanHoldChildren(folders[0], unified_)) {
    parent_ = folders[0];
  } else if (unified_ && folders.size() > 1 && IsUnlimited(folders[0]) &&
             CanHoldChildren(folders[1], unified_)) {
    // In version 2 a cgroup with processes cannot limit its children, so jobs become our siblings.
    // That would free them of our own limits, hence only if there are none.
    parent_ = folders[1];
  }
}

std::string_view MemoryCgroups::method() const {
  return parent_.empty() ? "sampling" : unified_ ? "cgroup v2" : "cgroup v1";
}

std::unique_ptr<MemoryCgroup> MemoryCgroups::Create(std::uint64_t name,
                                                    std::int64_t limit_bytes) const {
  if (parent_.empty()) return nullptr;
  const std::string folder = FolderFor(name);
  if (mkdir(folder.c_str(), 0755) != 0 && errno != EEXIST) return nullptr;
  chmod(folder.c_str(),
        0755);  // Despite our umask, so that a job of any account can read its limit.
  StatusOr<Fd> members = OpenFile(folder + "/cgroup.procs", O_WRONLY);
  if (!members.ok() ||
      !WriteControl(folder, unified_ ? "memory.max" : "memory.limit_in_bytes", limit_bytes)) {
    Remove(name);
    return nullptr;
  }
  // Swap must not stretch the limit. These files are absent where swap is not accounted.
  if (unified_) {
    WriteControl(folder, "memory.swap.max", 0);
  } else {
    WriteControl(folder, "memory.memsw.limit_in_bytes", limit_bytes);
    WriteControl(folder, "memory.swappiness", 0);
  }
  return std::make_unique<MemoryCgroup>(folder, unified_, *std::move(members));
}

void MemoryCgroups::Remove(std::uint64_t name) const {
  if (!parent_.empty()) rmdir(FolderFor(name).c_str());
}

std::string MemoryCgroups::FolderFor(std::uint64_t name) const {
  return fmt::format("{}{}{:x}", parent_, kJobPrefix, name);
}

}  // namespace armada
