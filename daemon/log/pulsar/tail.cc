#include "daemon/log/pulsar/tail.h"

#include <algorithm>
#include <utility>

#include "daemon/log/pulsar/checkpoints.h"
#include "daemon/log/pulsar/fold.h"

namespace armada::pulsar {
namespace {

constexpr std::size_t kRecentBytes = 32U << 20U;
constexpr std::size_t kRecentPieces = 20'000;
constexpr int kTailAhead = 64;

// The library cannot wait for a message and for a request to sync at once. So unless a message is
// due, the thread waits for a request, and looks for messages this often.
constexpr Duration kIdlePoll = std::chrono::milliseconds(10);
constexpr Duration kLongChase = std::chrono::milliseconds(50);
constexpr Duration kReconnectDelay = std::chrono::milliseconds(100);

}  // namespace

Tail::Tail(Client& client, const Admin& admin, State checkpoint)
    : client_(client),
      admin_(admin),
      state_(std::move(checkpoint)),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

Status Tail::Sync(Duration at_most) {
  const Clock::time_point deadline = Clock::now() + at_most;
  std::unique_lock lock(mutex_);
  const std::uint64_t ticket = ++syncs_asked_;
  wanted_.notify_all();
  while (syncs_done_ < ticket) {
    RETURN_IF_ERROR(fatal_);
    RETURN_IF_ERROR(client_.CheckWanted());
    if (absl::IsPermissionDenied(trouble_)) return trouble_;
    if (Clock::now() > deadline) {
      if (!trouble_.ok()) return Unavailable("{}", Message(trouble_));
      return Unavailable("Pulsar did not answer within {}", HumanDuration(at_most));
    }
    moved_.wait_for(lock, kGlance);
  }
  return OkStatus();
}

State Tail::state() const {
  const std::scoped_lock lock(mutex_);
  return state_;
}

Cursor Tail::cursor() const {
  const std::scoped_lock lock(mutex_);
  return state_.cursor();
}

LogStanding Tail::standing() const {
  const std::scoped_lock lock(mutex_);
  return {.end = state_.cursor().end(),
          .base = state_.base().position(),
          .term = state_.cursor().term(),
          .led = state_.cursor().writer() != 0,
          .note = state_.claim().note()};
}

Duration Tail::leaders_timeout() const {
  const std::scoped_lock lock(mutex_);
  return Duration(state_.claim().timeout_us());
}

std::vector<PlacedPiece> Tail::Recent(Position after, Position through) const {
  const std::scoped_lock lock(mutex_);
  auto first = std::ranges::upper_bound(recent_, after, {}, &PlacedPiece::end);
  const auto last = std::ranges::lower_bound(recent_, through, {}, &PlacedPiece::end);
  while (first != recent_.begin()) {
    if (!(--first)->in_batch) return {first, last};
  }
  return {};
}

void Tail::Track(std::uint64_t writer) {
  const std::scoped_lock lock(mutex_);
  tracked_ = writer;
  progress_ = {};
  expected_.reset();
}

void Tail::Expect(std::uint64_t writer, std::optional<std::uint64_t> sequence) {
  const std::scoped_lock lock(mutex_);
  if (writer == tracked_) expected_ = sequence;
  wanted_.notify_all();
}

StatusOr<Tail::Progress> Tail::AwaitCounted(std::uint64_t writer, std::uint64_t sequence) {
  std::unique_lock lock(mutex_);
  moved_.wait_for(lock, kGlance, [&] { return progress_.counted >= sequence; });
  RETURN_IF_ERROR(fatal_);
  if (writer != tracked_) return Unavailable("a term ended during a write");
  progress_.cursor = state_.cursor();
  return progress_;
}

void Tail::AwaitChange(Duration at_most) {
  const Clock::time_point deadline = Clock::now() + at_most;
  std::unique_lock lock(mutex_);
  moved_.wait_until(lock, deadline, [&] { return changed_ || !client_.CheckWanted().ok(); });
  changed_ = false;
}

void Tail::AnnounceChange() {
  const std::scoped_lock lock(mutex_);
  changed_ = true;
  moved_.notify_all();
}

void Tail::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    Status status = Follow(stop);
    if (absl::IsDataLoss(status)) status = SkipToCheckpoint(status);
    std::unique_lock lock(mutex_);
    if (absl::IsDataLoss(status) || absl::IsUnimplemented(status) ||
        absl::IsInvalidArgument(status)) {
      fatal_ = status;
      return;
    }
    trouble_ = status;
    wanted_.wait_for(lock, stop, kReconnectDelay, [] { return false; });
  }
}

Status Tail::Follow(const std::stop_token& stop) {
  ASSIGN_OR_RETURN(
      const std::unique_ptr<TopicReader> reader,
      client_.Read(admin_.FullName(admin_.log_topic()), cursor().message_id(), kTailAhead));
  bool flowing = true;
  std::optional<Chase> chase;
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    const auto is_due = [&] { return expected_ > progress_.counted; };
    if (!flowing) {
      wanted_.wait_for(lock, stop, kIdlePoll,
                       [&] { return is_due() || syncs_asked_ > syncs_done_; });
    }
    if (!chase && syncs_asked_ > syncs_done_) chase = {syncs_asked_, Clock::now()};
    const bool due = is_due();
    lock.unlock();

    if (chase) {
      ASSIGN_OR_RETURN(const bool over, IsOver(*chase, *reader));
      if (over) {
        lock.lock();
        syncs_done_ = chase->syncs;
        trouble_ = OkStatus();
        moved_.notify_all();
        chase.reset();
        continue;
      }
    }
    ASSIGN_OR_RETURN(flowing, TakeNext(*reader, due || chase ? kIdlePoll : Duration(0)));
  }
  return OkStatus();
}

// The library tells only whether there is more, which in a flood of messages there always is. The
// admin API is slower, but tells where the topic ended when it was asked.
StatusOr<bool> Tail::IsOver(Chase& chase, TopicReader& reader) {
  if (!chase.asked_for_goal && Clock::now() > chase.start + kLongChase) {
    chase.asked_for_goal = true;
    chase.goal = admin_.FindLastMessage(admin_.log_topic());
  }
  if (chase.goal && PlaceOf(cursor().message_id()) >= chase.goal) return true;
  std::unique_lock lock(mutex_);
  const std::uint64_t asked = syncs_asked_;
  lock.unlock();
  ASSIGN_OR_RETURN(const bool more, reader.HasMore());
  if (!more) chase.syncs = asked;
  return !more;
}

StatusOr<bool> Tail::TakeNext(TopicReader& reader, Duration at_most) {
  ASSIGN_OR_RETURN(const std::optional<Received> message, reader.Next(at_most));
  if (message) RETURN_IF_ERROR(Apply(*message));
  return message.has_value();
}

Status Tail::Apply(const Received& message) {
  std::optional<Entry> entry = Decode(message.body);
  const std::scoped_lock lock(mutex_);
  if (state_.id().empty()) {
    if (!entry) {
      return InvalidArgument(
          "{} holds messages that are not an event log; name another in log.topic",
          admin_.FullName(admin_.log_topic()));
    }
    RETURN_IF_ERROR(CheckFormat(entry->format()));
    if (!entry->has_origin()) {
      return Error(StatusCode::kDataLoss, "Pulsar no longer has the start of the event log");
    }
  }
  if (!entry) return OkStatus();

  PlacedPiece placed{state_.cursor().end(), state_.cursor().in_batch()};
  ASSIGN_OR_RETURN(const bool counts, Fold(state_, *entry, message.id));
  if (!counts) return OkStatus();
  if (entry->writer() == tracked_) progress_.counted = entry->sequence();
  if (!state_.cursor().in_batch()) changed_ = true;
  if (entry->has_piece()) {
    placed.piece.reset(entry->release_piece());
    Remember(std::move(placed));
  }
  moved_.notify_all();
  return OkStatus();
}

void Tail::Remember(PlacedPiece piece) {
  recent_bytes_ += piece.piece->ByteSizeLong();
  recent_.push_back(std::move(piece));
  while (recent_bytes_ > kRecentBytes || recent_.size() > kRecentPieces) {
    recent_bytes_ -= recent_.front().piece->ByteSizeLong();
    recent_.pop_front();
  }
}

// A replica that was away while the log was trimmed finds a gap, and a checkpoint beyond it.
Status Tail::SkipToCheckpoint(const Status& loss) {
  ASSIGN_OR_RETURN(State checkpoint, LoadCheckpoint(admin_));
  const std::scoped_lock lock(mutex_);
  const bool same_log = state_.id().empty() || state_.id() == checkpoint.id();
  if (!same_log || !IsAfter(checkpoint.cursor(), state_.cursor())) {
    return Error(StatusCode::kDataLoss, "{}; restore it from a backup", Message(loss));
  }
  state_ = std::move(checkpoint);
  recent_.clear();
  recent_bytes_ = 0;
  progress_.exact = false;
  changed_ = true;
  moved_.notify_all();
  return OkStatus();
}

}  // namespace armada::pulsar
