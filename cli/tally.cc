#include "cli/tally.h"

#include <algorithm>

#include "cli/ui/display.h"
#include "core/base/check.h"
#include "core/base/text.h"

namespace armada {
namespace {

using enum Verdict;

constexpr std::size_t kKeptOfEach = 100;

std::size_t IndexOf(Verdict verdict) { return static_cast<std::size_t>(verdict); }

}  // namespace

Verdict VerdictOn(const v1::JobSummary& job) {
  switch (job.state()) {
    case api::SUCCEEDED:
      return job.attempts() > 1 ? kFlaky : kSucceeded;
    case api::FAILED:
      return kFailed;
    case api::REJECTED:
      return kRejected;
    case api::PREEMPTED:
      return kPreempted;
    case api::CANCELLED:
      if (job.skip() == v1::SKIP_UNSPECIFIED) return kCancelled;
      return job.skip() == v1::SKIP_NOT_NEEDED ? kNotNeeded : kSkipped;
    default:
      return kUnfinished;
  }
}

std::string_view VerdictName(Verdict verdict) {
  constexpr std::array kNames = {"succeeded", "flaky",     "not needed", "failed",    "rejected",
                                 "preempted", "cancelled", "skipped",    "unfinished"};
  return kNames.at(IndexOf(verdict));
}

std::string JobTitle(const v1::JobSummary& job, std::size_t name_width, std::size_t item_width) {
  std::string title = Shorten(Displayable(job.name()), name_width);
  if (job.has_array_index()) title += fmt::format("[{}]", job.array_index());
  if (!job.array_item().empty()) title += " " + Shorten(Displayable(job.array_item()), item_width);
  return title;
}

bool Tally::Add(const v1::JobSummary& job) {
  const Id id = Id::FromUlid(job.id()).value_or(Id());
  if (options_.follows_reruns) {
    if (const std::optional<Id> old = Id::FromUlid(job.supersedes())) Supersede(*old);
    if (!job.superseded_by().empty()) Supersede(id);
  }
  const Verdict verdict = VerdictOn(job);
  if (const auto [known, added] = seen_.try_emplace(id, verdict); !added) {
    if (known->second != kUnfinished) return false;
    TakeBack(id, kUnfinished);
    known->second = verdict;
  }
  Bucket& bucket = buckets_.at(IndexOf(verdict));
  ++bucket.count;
  if (options_.keeps_all || bucket.kept.size() < kKeptOfEach) {
    bucket.kept.insert_or_assign(bucket.kept.end(), id, job.SerializeAsString());
  }
  if (verdict == kUnfinished) return false;
  if (job.started_us() != 0) {
    ++timed_jobs_;
    run_time_ += Duration(job.ended_us() - job.started_us());
  }
  return true;
}

void Tally::Supersede(Id id) {
  const auto [known, added] = seen_.try_emplace(id);
  if (!added && !known->second) return;
  if (known->second) TakeBack(id, *known->second);
  known->second.reset();
  ++superseded_;
}

void Tally::TakeBack(Id id, Verdict verdict) {
  Bucket& bucket = buckets_.at(IndexOf(verdict));
  --bucket.count;
  bucket.kept.erase(id);
}

std::uint64_t Tally::count(Verdict verdict) const {
  return buckets_.at(IndexOf(verdict)).count + (verdict == kUnfinished ? unlisted_ : 0);
}

std::uint64_t Tally::total() const { return seen_.size() - superseded_ + unlisted_; }

bool Tally::AllSucceeded() const {
  return count(kSucceeded) + count(kFlaky) + count(kNotNeeded) == total();
}

Progress Tally::progress() const {
  return {.ended = total() - count(kUnfinished),
          .failed = count(kFailed) + count(kRejected) + count(kPreempted),
          .flaky = count(kFlaky),
          .skipped = count(kSkipped),
          .cancelled = count(kCancelled),
          .mean_run_time = run_time_ / std::max<std::int64_t>(timed_jobs_, 1)};
}

std::string Tally::Summary() const {
  const std::uint64_t succeeded = count(kSucceeded) + count(kFlaky);
  const std::string flaky = count(kFlaky) > 0 ? fmt::format(" ({} flaky)", count(kFlaky)) : "";
  if (succeeded == total()) return fmt::format("{} succeeded{}", Count(total(), "job"), flaky);
  std::vector<std::string> parts;
  if (succeeded > 0) parts.push_back(fmt::format("{} succeeded{}", succeeded, flaky));
  for (const Verdict verdict :
       {kFailed, kRejected, kPreempted, kCancelled, kSkipped, kNotNeeded, kUnfinished}) {
    if (count(verdict) == 0) continue;
    parts.push_back(fmt::format("{} {}", count(verdict), VerdictName(verdict)));
  }
  return fmt::format("{}: {}", Count(total(), "job"), Join(parts, ", "));
}

std::vector<Id> Tally::Kept() const {
  std::vector<Id> ids;
  for (const Bucket& bucket : buckets_) {
    for (const auto& [id, bytes] : bucket.kept) ids.push_back(id);
  }
  std::ranges::sort(ids);
  return ids;
}

std::vector<Id> Tally::Kept(Verdict verdict) const {
  const Bucket& bucket = buckets_.at(IndexOf(verdict));
  std::vector<Id> ids;
  ids.reserve(bucket.kept.size());
  for (const auto& [id, bytes] : bucket.kept) ids.push_back(id);
  return ids;
}

v1::JobSummary Tally::Job(Id id) const {
  v1::JobSummary job;
  const bool parsed = job.ParseFromString(buckets_.at(IndexOf(*seen_.at(id))).kept.at(id));
  CHECK(parsed, "job {} does not read as it was written", id.Ulid());
  return job;
}

}  // namespace armada
