#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/functional/function_ref.h>

#include "core/jobdb/conditions.h"
#include "core/jobdb/range_index.h"

namespace armada {

// The jobs that the scheduler must not see yet, because they come after others or their array is at
// its limit. Jobs that wait for the same parents share a hold, and both are kept as ranges, so an
// array that comes after another costs no more than one job after one. Part of JobDb.
class Holds {
 public:
  struct Hold {
    logv1::JobsHeld definition;  // With its counts up to date, and no blocks.
    std::vector<JobNumber> blocks;
    std::uint64_t held = 0;
  };
  struct Block {
    JobNumber hold = 0;
    JobNumber next = 0;  // The jobs from here to `end` are held, unless they have ended.
    JobNumber end = 0;
    std::uint32_t limit = 0;
    std::uint64_t let_go = 0;  // And not ended.
  };
  // Hands a job to the scheduler. False if it has ended.
  using LetGo = absl::FunctionRef<bool(JobNumber)>;

  // Before any of its jobs is added.
  void Add(const logv1::JobsHeld& event);
  // Returns whether the job is held.
  bool OnJobAdded(JobNumber job);
  void OnJobEnded(const JobEnd& end, LetGo let_go);
  void Lift(JobNumber number, LetGo let_go);
  // As events that Add takes.
  std::vector<logv1::JobsHeld> Save() const;

  // Null unless the job, which must not have ended, is held.
  const Block* BlockOf(JobNumber job) const;
  const Hold& hold(JobNumber number) const { return holds_.at(number); }
  const Block& block(JobNumber first) const { return blocks_.at(first); }
  // Those that are decided and not lifted.
  const absl::btree_set<JobNumber>& due() const { return due_; }
  // Some thousands, for a submit whose parents have ended since it read the history.
  const std::deque<JobEnd>& recent_ends() const { return recent_ends_; }

 private:
  Block* FindBlock(JobNumber job);
  void Refill(Block& block, LetGo let_go);
  void DropIfEmpty(JobNumber number);
  void DropConditions(Hold& hold);

  // A hold lasts while it has a held job.
  std::map<JobNumber, Hold> holds_;
  absl::btree_map<JobNumber, Block> blocks_;  // By first job.
  RangeIndex awaited_;                        // By hold and condition.
  absl::btree_set<JobNumber> due_;
  std::deque<JobEnd> recent_ends_;
};

}  // namespace armada
