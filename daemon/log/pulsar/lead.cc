#include "daemon/log/pulsar/lead.h"

#include <utility>

#include "core/os/system.h"
#include "daemon/log/pulsar/fold.h"
#include "daemon/log/pulsar/presence.h"

namespace armada::pulsar {
namespace {

constexpr std::uint64_t kEntriesInFlight = 16;
constexpr Duration kResignPatience = std::chrono::milliseconds(500);

}  // namespace

Status NotLeading() { return Error(StatusCode::kAborted, "this replica is not the leader"); }

StatusOr<std::shared_ptr<Lead>> Lead::Take(Client& client, const Admin& admin, Tail& tail,
                                           std::unique_ptr<Producer> producer, const Cursor& seen,
                                           const Claim& claim) {
  auto lead = std::make_shared<Lead>(client, admin, tail, std::move(producer), claim);
  tail.Track(lead->writer_);
  Entry entry;
  *entry.mutable_claim() = claim;
  lead->Enqueue(entry, seen);
  for (const auto deadline = Clock::now() + client.patience(); Clock::now() < deadline;) {
    ASSIGN_OR_RETURN(const Tail::Progress progress, tail.AwaitCounted(lead->writer_, 0));
    if (progress.counted) return lead;
    if (progress.cursor.term() != seen.term()) return NotLeading();
    RETURN_IF_ERROR(client.CheckWanted());
    lead->Mend().IgnoreError();
  }
  return Unavailable("Pulsar did not store a claim within {}", HumanDuration(client.patience()));
}

Lead::Lead(Client& client, const Admin& admin, Tail& tail, std::unique_ptr<Producer> producer,
           const Claim& claim)
    : client_(client),
      admin_(admin),
      tail_(tail),
      writer_(RandomSeed() | 1U),
      term_(claim.term()),
      producer_(std::move(producer)),
      note_(claim.note()) {}

Status Lead::Check() {
  if (over_) return NotLeading();
  if (tail_.cursor().writer() == writer_) return OkStatus();
  End();
  return NotLeading();
}

StatusOr<std::uint64_t> Lead::Send(Entry entry) {
  const Cursor seen = tail_.cursor();
  RETURN_IF_ERROR(Check());
  const std::uint64_t sequence = Enqueue(entry, seen);
  if (sequence > seen.sequence() + kEntriesInFlight) {
    RETURN_IF_ERROR(Await(sequence - kEntriesInFlight));
  }
  return sequence;
}

std::uint64_t Lead::Enqueue(Entry& entry, const Cursor& seen) {
  const std::scoped_lock lock(mutex_);
  while (!unsettled_.empty() && unsettled_.front().sequence <= seen.sequence()) {
    unsettled_.pop_front();
  }
  entry.set_writer(writer_);
  entry.set_sequence(next_sequence_++);
  entry.set_seen_term(seen.term());
  entry.set_seen_sequence(seen.sequence());
  unsettled_.push_back({entry.sequence(), Encode(entry)});
  if (producer_ != nullptr) producer_->Send(unsettled_.back().message);
  tail_.Expect(writer_, entry.sequence());
  return entry.sequence();
}

Status Lead::Await(std::uint64_t sequence) {
  // Long enough for a topic to move to another broker.
  const Status settled = Settle(sequence, 4 * client_.patience());
  if (!settled.ok()) End();
  return settled;
}

Status Lead::Write(Entry entry) {
  ASSIGN_OR_RETURN(const std::uint64_t sequence, Send(std::move(entry)));
  return Await(sequence);
}

Status Lead::Settle(std::uint64_t sequence, Duration patience) {
  const Clock::time_point deadline = Clock::now() + patience;
  Status trouble = Unavailable("Pulsar did not answer within {}", HumanDuration(patience));
  while (Clock::now() < deadline) {
    ASSIGN_OR_RETURN(const Tail::Progress progress, tail_.AwaitCounted(writer_, sequence));
    if (progress.counted >= sequence) return OkStatus();
    if (progress.cursor.writer() != writer_) {
      return progress.exact ? NotLeading() : Unavailable("another replica has taken the lead");
    }
    RETURN_IF_ERROR(client_.CheckWanted());
    if (over_) return Unavailable("this replica gave up the lead during a write");
    const Status mended = Mend();
    if (absl::IsFailedPrecondition(mended)) return mended;
    if (!mended.ok()) trouble = mended;
  }
  return Unavailable("{}", Message(trouble));
}

// A producer is fenced as well when its topic moves, or by a claimant that then loses. Until the
// log shows another's claim, the term goes on.
Status Lead::Mend() {
  std::unique_lock lock(mutex_);
  if (mending_ || over_) return OkStatus();
  if (producer_ != nullptr) {
    const Status health = producer_->Health();
    if (health.ok() || absl::IsFailedPrecondition(health)) return health;
  }
  mending_ = true;
  std::unique_ptr<Producer> failed = std::move(producer_);
  lock.unlock();
  if (failed != nullptr) failed->Close();
  StatusOr<std::unique_ptr<Producer>> fresh =
      client_.Produce(admin_.FullName(admin_.log_topic()), Access::kExclusive);
  lock.lock();
  mending_ = false;
  if (!fresh.ok() || over_) return fresh.status();
  producer_ = *std::move(fresh);
  for (const Unsettled& entry : unsettled_) producer_->Send(entry.message);
  return OkStatus();
}

void Lead::Beat() {
  const std::scoped_lock lock(renew_mutex_);
  if (pulse_ != nullptr && !over_) pulse_->Send(Heartbeat(term_));
}

Status Lead::Maintain(const std::string& note) {
  const std::scoped_lock lock(renew_mutex_);
  if (const Status mended = Mend(); !absl::IsAborted(mended)) RETURN_IF_ERROR(mended);
  if (pulse_ == nullptr || !pulse_->Health().ok()) {
    ASSIGN_OR_RETURN(pulse_,
                     client_.Produce(admin_.FullName(admin_.pulse_topic()), Access::kShared));
    pulse_->Send(Heartbeat(term_));
  }
  if (note == note_) return OkStatus();
  Entry entry;
  entry.set_note(note);
  RETURN_IF_ERROR(Write(std::move(entry)));
  note_ = note;
  return OkStatus();
}

void Lead::Resign() {
  const Cursor seen = tail_.cursor();
  if (!over_.exchange(true) && seen.writer() == writer_) {
    Entry entry;
    entry.set_resignation(true);
    const std::uint64_t sequence = Enqueue(entry, seen);
    for (const auto deadline = Clock::now() + kResignPatience; Clock::now() < deadline;) {
      const StatusOr<Tail::Progress> progress = tail_.AwaitCounted(writer_, sequence);
      if (!progress.ok() || progress->cursor.writer() != writer_) break;
    }
  }
  End();
}

void Lead::End() {
  over_ = true;
  tail_.Expect(writer_, std::nullopt);
  std::unique_lock lock(mutex_);
  const std::unique_ptr<Producer> producer = std::move(producer_);
  unsettled_.clear();
  lock.unlock();
  if (producer != nullptr) producer->Close();
}

}  // namespace armada::pulsar
