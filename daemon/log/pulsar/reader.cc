#include "daemon/log/pulsar/reader.h"

#include <optional>
#include <utility>
#include <vector>

#include "daemon/log/pulsar/fold.h"
#include "daemon/log/pulsar/pieces.h"

namespace armada::pulsar {
namespace {

constexpr int kScanAhead = 64;

Status Missing(Position position) {
  return Error(StatusCode::kDataLoss, "record {} is not in the event log", position);
}

// Reads the entries that count, from a cursor.
class Scan {
 public:
  static StatusOr<Scan> From(Session& session, const Cursor& cursor) {
    const std::string topic = session.admin().FullName(session.admin().log_topic());
    ASSIGN_OR_RETURN(auto reader, session.client().Read(topic, cursor.message_id(), kScanAhead));
    return Scan(session.client(), std::move(reader), cursor);
  }

  const Cursor& cursor() const { return cursor_; }

  StatusOr<Entry> Next() {
    for (;;) {
      ASSIGN_OR_RETURN(std::optional<Received> message, NextStored(*client_, *reader_));
      if (!message) return Missing(cursor_.end() + 1);
      std::optional<Entry> entry = Decode(message->body);
      if (!entry) continue;
      ASSIGN_OR_RETURN(const bool counts, Advance(cursor_, *entry));
      cursor_.set_message_id(std::move(message->id));
      if (counts) return *std::move(entry);
    }
  }

 private:
  Scan(const Client& client, std::unique_ptr<TopicReader> reader, Cursor cursor)
      : client_(&client), reader_(std::move(reader)), cursor_(std::move(cursor)) {}

  const Client* client_;
  std::unique_ptr<TopicReader> reader_;
  Cursor cursor_;
};

// Visits a range of records as pieces come. A batch is held until its last piece shows it whole.
class Delivery {
 public:
  using Visit = absl::FunctionRef<Status(Position, std::string_view)>;

  struct Batch {
    Position after = 0;
    std::vector<std::string> records;
  };

  // What is not visited of a batch is left in `held`.
  Delivery(Position after, Position through, Visit visit, Batch& held)
      : after_(after), through_(through), visit_(visit), held_(held) {}

  Position after() const { return after_; }
  bool done() const { return after_ >= through_; }

  // `end` and `in_batch` are those of the cursor before the piece.
  Status Add(Position end, bool in_batch, const Piece& piece) {
    if (!in_batch) joiner_.Take();
    if (end > after_) return Missing(after_ + 1);
    joiner_.Add(piece);
    if (!piece.last()) return OkStatus();
    held_ = {end, joiner_.Take()};
    return VisitHeld();
  }

  Status VisitHeld() {
    while (after_ >= held_.after && after_ - held_.after < held_.records.size()) {
      if (done()) return OkStatus();
      RETURN_IF_ERROR(visit_(after_ + 1, held_.records[after_ - held_.after]));
      ++after_;
    }
    held_ = {};
    return OkStatus();
  }

 private:
  Position after_;
  const Position through_;
  const Visit visit_;
  Batch& held_;
  Joiner joiner_;
};

class PulsarReader final : public LogReader {
 public:
  explicit PulsarReader(std::shared_ptr<Session> session) : session_(std::move(session)) {}

  Status Frozen(absl::FunctionRef<Status()> body) override {
    if (frozen_) return body();
    std::vector<std::unique_ptr<TopicReader>> pins;
    ASSIGN_OR_RETURN(frozen_, Pin(pins));
    const Status status = body();
    frozen_.reset();
    return status;
  }

  StatusOr<Position> FindBase() override {
    ASSIGN_OR_RETURN(const State state, Latest());
    return state.base().position();
  }

  Status ReadBase(BasePart kind, VisitPart visit) override {
    return Frozen([&] { return session_->archives().Read(frozen_->base(), kind, visit); });
  }

  StatusOr<Position> ReadSnapshot(Position first, Position last, VisitPart visit) override {
    Position position = 0;
    RETURN_IF_ERROR(Frozen([&] {
      const Archive& snapshot = frozen_->snapshot();
      if (snapshot.position() < first || snapshot.position() > last) return OkStatus();
      position = snapshot.position();
      return session_->archives().Read(snapshot, BasePart::kState, visit);
    }));
    return position;
  }

  Status Read(Position after, Position through, Delivery::Visit visit) override {
    Delivery delivery(after, through, visit, held_);
    RETURN_IF_ERROR(delivery.VisitHeld());
    if (delivery.done()) return OkStatus();
    Tail& tail = session_->tail();
    if (through > tail.cursor().end()) RETURN_IF_ERROR(tail.Sync(session_->client().patience()));
    for (const PlacedPiece& placed : tail.Recent(delivery.after(), through)) {
      scan_.reset();
      RETURN_IF_ERROR(delivery.Add(placed.end, placed.in_batch, *placed.piece));
      if (delivery.done()) return OkStatus();
    }
    return ReadFromBroker(delivery);
  }

 private:
  StatusOr<State> Latest() {
    if (frozen_) return *frozen_;
    RETURN_IF_ERROR(session_->tail().Sync(session_->client().patience()));
    return session_->tail().state();
  }

  // Returns a state whose archives and records Pulsar keeps for as long as `pins` exist.
  StatusOr<State> Pin(std::vector<std::unique_ptr<TopicReader>>& pins) {
    const auto pin = [&](const std::string& topic, std::string_view after) {
      if (topic.empty()) return OkStatus();
      ASSIGN_OR_RETURN(pins.emplace_back(),
                       session_->client().Read(session_->admin().FullName(topic), after, 1));
      return OkStatus();
    };
    for (State state = session_->tail().state();; pins.clear()) {
      Status pinned = pin(state.base().topic(), Client::kLatest);
      pinned.Update(pin(state.snapshot().topic(), Client::kLatest));
      pinned.Update(pin(session_->admin().log_topic(), state.start().message_id()));
      ASSIGN_OR_RETURN(State now, Latest());
      if (now.base().topic() == state.base().topic() &&
          now.snapshot().topic() == state.snapshot().topic() &&
          !IsAfter(now.start(), state.start())) {
        RETURN_IF_ERROR(pinned);
        return now;
      }
      state = std::move(now);
    }
  }

  Status ReadFromBroker(Delivery& delivery) {
    const State state = frozen_ ? *frozen_ : session_->tail().state();
    const Cursor& place = PlaceBefore(state, delivery.after());
    if (place.end() > delivery.after()) return Missing(delivery.after() + 1);
    if (!scan_ || scan_->cursor().in_batch() || scan_->cursor().end() > delivery.after() ||
        IsAfter(place, scan_->cursor())) {
      ASSIGN_OR_RETURN(scan_, Scan::From(*session_, place));
    }
    while (!delivery.done()) {
      const Position end = scan_->cursor().end();
      const bool in_batch = scan_->cursor().in_batch();
      const StatusOr<Entry> entry = scan_->Next();
      if (!entry.ok()) {
        scan_.reset();
        return entry.status();
      }
      if (entry->has_piece()) RETURN_IF_ERROR(delivery.Add(end, in_batch, entry->piece()));
    }
    return OkStatus();
  }

  const std::shared_ptr<Session> session_;
  std::optional<State> frozen_;
  // So that reading a little at a time costs no more than reading all at once.
  std::optional<Scan> scan_;
  Delivery::Batch held_;
};

}  // namespace

std::unique_ptr<LogReader> MakeReader(std::shared_ptr<Session> session) {
  return std::make_unique<PulsarReader>(std::move(session));
}

StatusOr<Cursor> FindPlaceBefore(Session& session, Position position) {
  const State state = session.tail().state();
  if (state.cursor().end() <= position && !state.cursor().in_batch()) return state.cursor();
  Cursor place = PlaceBefore(state, position);
  ASSIGN_OR_RETURN(Scan scan, Scan::From(session, place));
  while (scan.cursor().end() <= position && IsAfter(state.cursor(), scan.cursor())) {
    if (!scan.cursor().in_batch()) place = scan.cursor();
    RETURN_IF_ERROR(scan.Next().status());
  }
  return place;
}

}  // namespace armada::pulsar
