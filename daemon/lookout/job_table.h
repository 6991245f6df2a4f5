#pragma once

// Every job of the views, in memory, in a form that can be scanned in a few milliseconds for a
// million. SQLite would need an index for each filter, order and grouping, and each index would
// slow the history of every job though nobody were looking.

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "daemon/views/view_reader.h"

namespace armada {

// Texts by a small number. One that was never set is empty.
class TextTable {
 public:
  void Set(std::uint32_t key, std::string_view text);
  std::string_view operator[](std::uint32_t key) const {
    return key < spans_.size() ? std::string_view(bytes_).substr(spans_[key].at, spans_[key].size)
                               : std::string_view();
  }
  // Every key that was set is below this.
  std::uint32_t size() const { return static_cast<std::uint32_t>(spans_.size()); }

 private:
  struct Span {
    std::uint64_t at : 40 = 0;
    std::uint64_t size : 24 = 0;
  };

  std::string bytes_;
  std::vector<Span> spans_;
};

inline constexpr std::int64_t kNoNumber = std::numeric_limits<std::int64_t>::min();

struct JobFacts {
  JobNumber number = 0;
  std::int64_t submitted_us = 0;
  std::int64_t changed_us = 0;
  // Keys of text tables:
  std::uint32_t job_set = 0;
  std::uint32_t owner = 0;
  std::uint32_t spec = 0;
  std::uint32_t priority = 0;
  std::uint32_t attempts = 0;
  std::uint8_t state = 0;
  bool requeued = false;
  bool superseded = false;
};
static_assert(sizeof(JobFacts) <= 48, "a million jobs fit in 48 MB");

// Of a job's last attempt.
struct RunFacts {
  std::int64_t started_us = kNoNumber;
  std::int64_t ended_us = kNoNumber;
  std::int64_t peak_memory_bytes = kNoNumber;
  std::int64_t cpu_time_us = kNoNumber;
  std::int32_t exit_code = -1;
  std::uint32_t node = 0;  // Its id plus one.
};

// Only what a query has asked for is loaded, and then only what has changed. Not thread-safe. After
// an error, make another.
class JobTable {
 public:
  enum class SpecText : std::uint8_t { kName, kNamespace, kAnnotation };
  struct NodeTexts {
    TextTable names;
    TextTable executors;
    TextTable pools;
  };

  // Brings it to the state that `views` shows. The other calls must be given the same.
  Status Refresh(ViewReader& views);

  // In the order of submission.
  const std::vector<JobFacts>& jobs() const { return jobs_; }
  const TextTable& queues() const { return queues_; }  // By job set, as are their names.
  const TextTable& set_names() const { return set_names_; }
  const TextTable& owners() const { return owners_; }

  // What these return lasts until the next Refresh.
  StatusOr<const std::vector<RunFacts>*> Runs(ViewReader& views);  // In the order of jobs().
  StatusOr<const TextTable*> SpecTexts(ViewReader& views, SpecText kind, const std::string& key);
  StatusOr<const NodeTexts*> Nodes(ViewReader& views);

  // The index of the first job that is not before this one.
  std::size_t LowerBound(JobNumber number) const;

 private:
  struct SetState {
    JobSetId id = 0;
    std::uint64_t unfinished = 0;
  };
  struct SpecColumn {
    TextTable texts;
    SpecId loaded_through = 0;
  };

  StatusOr<std::vector<JobNumber>> FindChanged(ViewReader& views) const;
  Status LoadJobs(ViewReader& views, JobNumber first, JobNumber last);
  Status LoadRuns(ViewReader& views, JobNumber first, JobNumber last);
  StatusOr<std::uint32_t> SetKey(ViewReader& views, JobSetId id);
  StatusOr<std::uint32_t> OwnerKey(ViewReader& views, JobNumber submit);

  EventNumber last_event_ = 0;
  std::uint64_t last_prune_ = 0;
  SpecId spec_base_ = 0;
  std::vector<JobFacts> jobs_;

  absl::flat_hash_map<JobSetId, std::uint32_t> set_keys_;
  std::vector<SetState> sets_;
  TextTable queues_;
  TextTable set_names_;
  absl::flat_hash_map<std::string, std::uint32_t> owner_keys_;
  TextTable owners_;

  bool has_runs_ = false;
  std::vector<RunFacts> runs_;
  std::map<std::pair<SpecText, std::string>, SpecColumn> spec_columns_;
  std::optional<NodeTexts> nodes_;
};

}  // namespace armada
