#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/files.h"

namespace armada {

// Where a process stands in the hierarchy that has some controller.
struct CgroupPlace {
  bool unified = false;              // Version 2.
  std::vector<std::string> folders;  // Its own first, then each ancestor that it can see.
};

// From the text of /proc/<pid>/cgroup and /proc/<pid>/mountinfo.
CgroupPlace FindCgroup(std::string_view controller, std::string_view cgroups,
                       std::string_view mounts);
CgroupPlace OwnCgroup(std::string_view controller);

// For a daemon that a job happened to start, and that must not take the job's limit for its own.
void LeaveJobCgroup();

// The content of a control file without its line end; empty if there is none.
std::string ReadControl(const std::string& folder, std::string_view file);

// A cgroup that holds one container to a memory limit. Removed when destroyed.
class MemoryCgroup {
 public:
  MemoryCgroup(const MemoryCgroup&) = delete;
  MemoryCgroup& operator=(const MemoryCgroup&) = delete;
  MemoryCgroup(std::string folder, bool unified, Fd members);
  ~MemoryCgroup();

  // A process joins by writing "0" here.
  int members_fd() const { return members_.get(); }
  bool KilledForMemory() const;

 private:
  std::string folder_;
  bool unified_;
  Fd members_;
};

// Makes memory cgroups, where this process has the right to.
class MemoryCgroups {
 public:
  explicit MemoryCgroups(const CgroupPlace& place);

  // "cgroup v1", "cgroup v2" or "sampling".
  std::string_view method() const;

  // Null if none can be had.
  std::unique_ptr<MemoryCgroup> Create(std::uint64_t name, std::int64_t limit_bytes) const;
  // For one that a supervisor before us left behind.
  void Remove(std::uint64_t name) const;

 private:
  std::string FolderFor(std::uint64_t name) const;

  std::string parent_;
  bool unified_;
};

}  // namespace armada
