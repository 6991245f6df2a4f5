#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "cli/ui/job_text.h"
#include "cli/ui/progress.h"
#include "core/base/ids.h"

namespace armada {

// What a wait makes of a job. The first three count as a success.
enum class Verdict : std::uint8_t {
  kSucceeded,
  kFlaky,  // It succeeded, but not at its first attempt.
  kNotNeeded,
  kFailed,
  kRejected,
  kPreempted,
  kCancelled,
  kSkipped,  // A job that it comes after did not end as it required.
  kUnfinished,
};

Verdict VerdictOn(const v1::JobSummary& job);
// "failed", "not needed".
std::string_view VerdictName(Verdict verdict);

// "./shard.sh[3]", or "gzip[3] a.csv" with an item. Displayable, and within the widths given.
std::string JobTitle(const v1::JobSummary& job, std::size_t name_width = 200,
                     std::size_t item_width = 200);

// The jobs that a wait has heard of, each once.
class Tally {
 public:
  struct Options {
    bool follows_reruns = false;  // A job that a rerun has superseded does not count.
    bool keeps_all = false;       // Or else only the first hundred of each verdict.
  };

  explicit Tally(Options options) : options_(options) {}

  // True if the job has ended, counts, and was not known to: a stream that is resumed starts over.
  bool Add(const v1::JobSummary& job);
  // Jobs that have not ended, and were not added.
  void SetUnlisted(std::uint64_t count) { unlisted_ = count; }

  bool keeps_all() const { return options_.keeps_all; }
  std::uint64_t count(Verdict verdict) const;
  std::uint64_t total() const;
  std::uint64_t superseded() const { return superseded_; }
  bool AllSucceeded() const;
  // With only what it knows: no total, no time, and nothing running.
  Progress progress() const;
  // "20 jobs: 18 succeeded (1 flaky), 1 failed, 1 skipped".
  std::string Summary() const;

  // The jobs that are kept, oldest first.
  std::vector<Id> Kept() const;
  std::vector<Id> Kept(Verdict verdict) const;
  v1::JobSummary Job(Id id) const;

 private:
  static constexpr std::size_t kVerdicts = static_cast<std::size_t>(Verdict::kUnfinished) + 1;

  struct Bucket {
    std::uint64_t count = 0;
    std::map<Id, std::string> kept;  // Serialised, which takes a third of the room.
  };

  void Supersede(Id id);
  void TakeBack(Id id, Verdict verdict);

  Options options_;
  absl::flat_hash_map<Id, std::optional<Verdict>> seen_;  // No verdict if it is superseded.
  std::array<Bucket, kVerdicts> buckets_;
  std::uint64_t superseded_ = 0;
  std::uint64_t unlisted_ = 0;
  std::int64_t timed_jobs_ = 0;
  Duration run_time_{};
};

}  // namespace armada
