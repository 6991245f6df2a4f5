#include "core/engine/journal.h"

#include <algorithm>
#include <utility>

#include <google/protobuf/io/coded_stream.h>

namespace armada {
namespace {

// A record is sealed once it passes this size, so that readers never hold much more.
constexpr std::size_t kRecordBytes = std::size_t{256} << 10U;

constexpr std::size_t kJobsPerEvent = 10'000;

// Writes one element of Record.events, so that no event has to be kept as a message.
void AppendEvent(const logv1::Event& event, std::string& record) {
  using google::protobuf::io::CodedOutputStream;
  constexpr std::uint8_t kLengthDelimited = 2;
  const std::size_t size = event.ByteSizeLong();
  const std::size_t start = record.size();
  record.resize(start + 1 + CodedOutputStream::VarintSize64(size) + size);
  auto* out = reinterpret_cast<std::uint8_t*>(&record[start]);
  *out = (logv1::Record::kEventsFieldNumber << 3U) | kLengthDelimited;
  event.SerializeWithCachedSizesToArray(CodedOutputStream::WriteVarint64ToArray(size, out + 1));
}

}  // namespace

std::size_t CountChanges(const logv1::Event& event) {
  return 1 + event.jobs_submitted().jobs_size() + event.jobs_ended().jobs_size() +
         event.jobs_reprioritized().jobs_size() + event.jobs_forwarded().jobs_size();
}

void Journal::SetTime(Time now) { now_ = std::max(now_, now); }

void Journal::Emit(const logv1::Event& event) {
  if (!record_.empty() && (record_.size() >= kRecordBytes || record_time_ != now_)) {
    Seal(/*continued=*/true);
  }
  if (record_.empty()) {
    logv1::Record head;
    head.set_time_us(ToMicros(now_));
    head.AppendToString(&record_);
    record_time_ = now_;
  }
  db_.Apply(event, now_);
  output_.changes += CountChanges(event);
  AppendEvent(event, record_);
}

void Journal::EmitFor(
    std::span<const JobNumber> jobs,
    absl::FunctionRef<google::protobuf::RepeatedField<JobNumber>*(logv1::Event&)> describe) {
  logv1::Event event;
  google::protobuf::RepeatedField<JobNumber>& field = *describe(event);
  while (!jobs.empty()) {
    const std::span<const JobNumber> some = jobs.first(std::min(jobs.size(), kJobsPerEvent));
    field.Assign(some.begin(), some.end());
    Emit(event);
    jobs = jobs.subspan(some.size());
  }
}

void Journal::EndJobs(std::span<const JobNumber> jobs, api::JobState state,
                      const std::string& reason, v1::Skip skip) {
  EmitFor(jobs, [&](logv1::Event& event) {
    logv1::JobsEnded& ended = *event.mutable_jobs_ended();
    ended.set_state(state);
    ended.set_reason(reason);
    ended.set_skip(skip);
    return ended.mutable_jobs();
  });
}

Output Journal::Take() {
  if (!record_.empty()) Seal(/*continued=*/false);
  return std::exchange(output_, {});
}

void Journal::Seal(bool continued) {
  logv1::Record tail;
  tail.set_continued(continued);
  tail.AppendToString(&record_);
  output_.records.push_back(std::exchange(record_, {}));
}

}  // namespace armada
