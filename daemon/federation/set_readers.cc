#include "daemon/federation/set_readers.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/base/text.h"

namespace armada {
namespace {

using ReadingKind = Ledger::Reading::Kind;

// Each has a thread here, and a stream there.
constexpr std::size_t kMostReaders = 32;
constexpr auto kRest = std::chrono::seconds(1);
// For each set that takes turns, so that a remote gets a bounded rate of calls.
constexpr auto kRestPerSet = std::chrono::milliseconds(10);

}  // namespace

std::optional<Status> SetReaders::Drain(Ledger& ledger) {
  std::optional<Status> word;
  const Clock::time_point now = Clock::now();
  for (auto& [key, slot] : slots_) {
    if (slot.reader == nullptr || !ledger.HasSet(key)) continue;
    const EventReader::Batch batch = slot.reader->Take();
    for (const api::EventStreamMessage& event : batch.events) {
      ledger.OnEvent(key, slot.reading, event, now);
    }
    if (!batch.events.empty()) {
      slot.complaint.clear();
      word = word.value_or(OkStatus());
    }
    if (!batch.end) continue;
    slot.reader.reset();
    if (absl::IsUnavailable(*batch.end) || absl::IsUnauthenticated(*batch.end)) {
      word = batch.end;
    } else {
      OnEnd(ledger, key, slot, *batch.end);
    }
  }
  return word;
}

void SetReaders::OnEnd(Ledger& ledger, const Ledger::SetKey& key, Slot& slot,
                       const Status& status) const {
  const Clock::time_point now = Clock::now();
  const bool finite = slot.reading.kind != ReadingKind::kWatch;
  if (!status.ok() || !finite || slots_.size() > kMostReaders) {
    slot.rests_until = now + std::max<Clock::duration>(kRest, kRestPerSet * std::ssize(slots_));
  }
  // A queue that does not exist has no events. Without the right to read them, there is only the
  // remote's own de-duplication to go by, and audits.
  const bool complete = status.ok() || absl::IsNotFound(status) || absl::IsPermissionDenied(status);
  if (finite && complete) ledger.OnCaughtUp(key, slot.reading, now);
  slot.complaint = status.ok() || absl::IsNotFound(status)
                       ? ""
                       : fmt::format("cannot read the events of job set {}: {}",
                                     Excerpt(key.second), Message(status));
}

void SetReaders::Arrange(const Ledger& ledger) {
  const Clock::time_point now = Clock::now();
  const std::vector<Ledger::SetKey> keys = ledger.SetsToRead(now);
  std::erase_if(slots_,
                [&](const auto& entry) { return !std::ranges::binary_search(keys, entry.first); });

  std::size_t readers = 0;
  std::vector<std::pair<const Ledger::SetKey*, Slot*>> ready;
  const bool may_watch = keys.size() <= kMostReaders;
  for (const Ledger::SetKey& key : keys) {
    Slot& slot = slots_[key];
    if (slot.reader != nullptr && slot.reading.kind == ReadingKind::kWatch &&
        ledger.PlanReading(key, may_watch, now).kind != ReadingKind::kWatch) {
      slot.reader.reset();
    }
    if (slot.reader != nullptr) {
      ++readers;
    } else if (slot.rests_until <= now) {
      ready.emplace_back(&key, &slot);
    }
  }

  std::ranges::sort(ready, {}, [](const auto& entry) { return entry.second->rests_until; });
  ready.resize(std::min(ready.size(), kMostReaders - readers));
  for (const auto& [key, slot] : ready) {
    slot->reading = ledger.PlanReading(*key, may_watch, now);
    api::JobSetRequest request;
    request.set_queue(key->first);
    request.set_id(key->second);
    request.set_from_message_id(slot->reading.cursor);
    request.set_watch(slot->reading.kind == ReadingKind::kWatch);
    slot->reader = std::make_unique<EventReader>(client_, std::move(request), waker_);
  }
}

std::optional<SetReaders::Clock::time_point> SetReaders::NextDeadline() const {
  std::optional<Clock::time_point> deadline;
  std::size_t readers = 0;
  for (const auto& [key, slot] : slots_) {
    if (slot.reader != nullptr) {
      ++readers;
    } else {
      deadline = std::min(deadline.value_or(slot.rests_until), slot.rests_until);
    }
  }
  return readers < kMostReaders ? deadline : std::nullopt;
}

std::string SetReaders::complaint() const {
  for (const auto& [key, slot] : slots_) {
    if (!slot.complaint.empty()) return slot.complaint;
  }
  return "";
}

}  // namespace armada
