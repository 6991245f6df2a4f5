#include "core/engine/journal.h"

#include <algorithm>
#include <utility>

namespace armada {
namespace {

// A record is sealed once it passes this size, so that readers never hold much more.
constexpr std::size_t kRecordBytes = std::size_t{256} << 10U;

}  // namespace

std::size_t CountChanges(const logv1::Event& event) {
  return 1 + event.jobs_submitted().jobs_size() + event.jobs_ended().jobs_size() +
         event.jobs_reprioritized().jobs_size();
}

void Journal::SetTime(Time now) { now_ = std::max(now_, now); }

void Journal::Emit(logv1::Event event) {
  if (!record_.events().empty() &&
      (record_bytes_ >= kRecordBytes || record_.time_us() != ToMicros(now_))) {
    Seal(/*continued=*/true);
  }
  db_.Apply(event, now_);
  output_.changes += CountChanges(event);
  record_bytes_ += event.ByteSizeLong();
  record_.set_time_us(ToMicros(now_));
  *record_.add_events() = std::move(event);
}

void Journal::EndJobs(std::span<const JobNumber> jobs, api::JobState state,
                      const std::string& reason) {
  if (jobs.empty()) return;
  logv1::Event event;
  logv1::JobsEnded& ended = *event.mutable_jobs_ended();
  ended.mutable_jobs()->Add(jobs.begin(), jobs.end());
  ended.set_state(state);
  ended.set_reason(reason);
  Emit(std::move(event));
}

Output Journal::Take() {
  if (!record_.events().empty()) Seal(/*continued=*/false);
  return std::exchange(output_, {});
}

void Journal::Seal(bool continued) {
  record_.set_continued(continued);
  output_.records.push_back(record_.SerializeAsString());
  record_ = {};
  record_bytes_ = 0;
}

}  // namespace armada
