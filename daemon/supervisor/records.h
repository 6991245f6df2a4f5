#pragma once

#include <map>
#include <string>

#include "core/base/files.h"
#include "core/base/ids.h"
#include "daemon/supervisor/supervisor.pb.h"

namespace armada {

namespace supervisor = ::armadad::supervisor::v1;

// What the supervisor must not forget if it dies: each run that it may have started, until the log
// holds its end. The file is never synced, so it is complete only within one boot. An epoch names a
// stretch of time in which it was; the daemon takes "no record" for "not started" only within one.
class Records {
 public:
  // Starts a new epoch if the file is missing, damaged or from another boot.
  static StatusOr<Records> Open(std::string path, std::string boot_id);

  const std::string& epoch() const { return header_.epoch(); }
  // Whether the process ids in the records that Open found still mean anything.
  bool from_this_boot() const { return from_this_boot_; }
  const std::map<Id, supervisor::RunRecord>& runs() const { return runs_; }

  // Both take effect in memory even if the disk refuses.
  Status Put(const supervisor::RunRecord& record);
  void Forget(Id run);

  // Brings the file up to date if a write has failed.
  Status Repair();

 private:
  Records() = default;

  // Returns whether nothing is damaged. A last entry that was cut short is no damage.
  bool Load(std::string_view content);
  Status Append(const supervisor::RecordsEntry& entry);
  Status Rewrite();

  std::string path_;
  supervisor::RecordsEntry::Header header_;
  bool from_this_boot_ = false;
  std::map<Id, supervisor::RunRecord> runs_;
  Fd file_;  // Closed while the file is out of date.
  std::size_t file_bytes_ = 0;
  std::size_t rewrite_at_bytes_ = 0;
};

}  // namespace armada
