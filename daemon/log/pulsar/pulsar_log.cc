#include "daemon/log/pulsar/pulsar_log.h"

#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "core/os/system.h"
#include "daemon/log/pulsar/checkpoints.h"
#include "daemon/log/pulsar/fold.h"
#include "daemon/log/pulsar/lead.h"
#include "daemon/log/pulsar/pieces.h"
#include "daemon/log/pulsar/presence.h"
#include "daemon/log/pulsar/reader.h"
#include "daemon/log/pulsar/session.h"

namespace armada {
namespace pulsar {
namespace {

// How long a leader that has resigned may take to close its producer before a claim is refused.
constexpr Duration kHandover = std::chrono::milliseconds(200);

// Asks the store whether `lead` still holds.
Status Confirm(Session& session, const std::shared_ptr<Lead>& lead) {
  if (lead == nullptr) return NotLeading();
  RETURN_IF_ERROR(lead->Check());
  RETURN_IF_ERROR(session.Sync());
  return lead->Check();
}

class PulsarBaseWriter final : public BaseWriter {
 public:
  PulsarBaseWriter(std::shared_ptr<Session> session, std::shared_ptr<Lead> lead,
                   std::unique_ptr<ArchiveWriter> archive)
      : session_(std::move(session)), lead_(std::move(lead)), archive_(std::move(archive)) {}

  Status Add(BasePart kind, std::string_view part) override {
    RETURN_IF_ERROR(lead_->Check());
    return archive_->Add(kind, part);
  }

  Status Commit(Position position) override {
    RETURN_IF_ERROR(lead_->Check());
    Entry entry;
    ASSIGN_OR_RETURN(*entry.mutable_base(), archive_->Finish(position));
    ASSIGN_OR_RETURN(*entry.mutable_base()->mutable_start(), FindPlaceBefore(*session_, position));
    return lead_->Write(std::move(entry));
  }

 private:
  const std::shared_ptr<Session> session_;
  const std::shared_ptr<Lead> lead_;
  const std::unique_ptr<ArchiveWriter> archive_;
};

class PulsarLog final : public SharedLog {
 public:
  explicit PulsarLog(std::shared_ptr<Session> session)
      : session_(std::move(session)),
        client_(session_->client()),
        admin_(session_->admin()),
        tail_(session_->tail()),
        presence_(client_, admin_, tail_) {}

  const std::string& id() const override { return session_->log_id(); }

  StatusOr<Position> FindEnd() override {
    RETURN_IF_ERROR(session_->Sync());
    return tail_.cursor().end();
  }

  StatusOr<Position> Append(std::span<const std::string> records) override {
    const std::shared_ptr<Lead> lead = CurrentLead();
    if (lead == nullptr || records.empty()) {
      RETURN_IF_ERROR(Confirm(*session_, lead));
      return tail_.cursor().end();
    }
    const Position end = tail_.cursor().end() + records.size();
    std::uint64_t last = 0;
    RETURN_IF_ERROR(CutIntoPieces(records, [&](Piece piece) {
      Entry entry;
      *entry.mutable_piece() = std::move(piece);
      ASSIGN_OR_RETURN(last, lead->Send(std::move(entry)));
      return OkStatus();
    }));
    RETURN_IF_ERROR(lead->Await(last));
    return end;
  }

  Status SaveSnapshot(Position position, std::span<const std::string> parts) override {
    const std::shared_ptr<Lead> lead = CurrentLead();
    RETURN_IF_ERROR(Confirm(*session_, lead));
    ASSIGN_OR_RETURN(const auto archive, session_->archives().Begin("snapshot", lead->term()));
    for (const std::string& part : parts) RETURN_IF_ERROR(archive->Add(BasePart::kState, part));
    Entry entry;
    ASSIGN_OR_RETURN(*entry.mutable_snapshot(), archive->Finish(position));
    RETURN_IF_ERROR(lead->Write(std::move(entry)));
    RETURN_IF_ERROR(SaveCheckpoint(admin_, tail_.state()));
    return session_->archives().Sweep(*lead, tail_);
  }

  StatusOr<std::unique_ptr<BaseWriter>> NewBase(std::int64_t /*expected_bytes*/) override {
    std::shared_ptr<Lead> lead = CurrentLead();
    RETURN_IF_ERROR(Confirm(*session_, lead));
    ASSIGN_OR_RETURN(auto archive, session_->archives().Begin("base", lead->term()));
    return std::make_unique<PulsarBaseWriter>(session_, std::move(lead), std::move(archive));
  }

  Status Shrink(const std::stop_token& stop) override {
    const std::shared_ptr<Lead> lead = CurrentLead();
    RETURN_IF_ERROR(Confirm(*session_, lead));
    if (stop.stop_requested()) return absl::CancelledError();
    State state = tail_.state();
    if (IsAfter(state.base().start(), state.start())) {
      Entry entry;
      entry.set_trim(true);
      RETURN_IF_ERROR(lead->Write(std::move(entry)));
      state = tail_.state();
    }
    // The checkpoint first, since without it nobody could read on from the new start.
    RETURN_IF_ERROR(SaveCheckpoint(admin_, state));
    RETURN_IF_ERROR(admin_.KeepFrom(admin_.log_topic(), state.start().message_id()));
    return session_->archives().Sweep(*lead, tail_);
  }

  StatusOr<std::int64_t> StoredBytes() override {
    const State state = tail_.state();
    return static_cast<std::int64_t>(state.cursor().bytes() - state.start().bytes() +
                                     state.base().bytes() + state.snapshot().bytes());
  }

  StatusOr<std::unique_ptr<LogReader>> NewReader() const override { return MakeReader(session_); }

  StatusOr<LogStanding> Look() override {
    RETURN_IF_ERROR(session_->Sync());
    LogStanding standing = tail_.standing();
    standing.led = standing.led && presence_.Of(standing.term) == Presence::Verdict::kAbout;
    return standing;
  }

  void AwaitChange(Duration at_most) override { tail_.AwaitChange(at_most); }

  StatusOr<Term> Claim(const std::string& note) override {
    const std::scoped_lock claiming(claim_mutex_);
    Resign();
    RETURN_IF_ERROR(session_->Sync());
    const Cursor before = tail_.cursor();
    ASSIGN_OR_RETURN(std::unique_ptr<Producer> producer, TakeTopic(before));
    RETURN_IF_ERROR(session_->Sync());
    const Cursor seen = tail_.cursor();
    if (seen.term() != before.term()) return NotLeading();

    pulsar::Claim claim;
    claim.set_term(TermAfter(seen.term(), Now()));
    claim.set_timeout_us(session_->settings().failover_timeout.count());
    claim.set_note(note);
    ASSIGN_OR_RETURN(std::shared_ptr<Lead> lead,
                     Lead::Take(client_, admin_, tail_, std::move(producer), seen, claim));
    const std::scoped_lock lock(mutex_);
    lead_ = std::move(lead);
    return claim.term();
  }

  Status Renew(const std::string& note) override {
    const std::shared_ptr<Lead> lead = CurrentLead();
    if (lead == nullptr) return NotLeading();
    lead->Beat();
    RETURN_IF_ERROR(Confirm(*session_, lead));
    return lead->Maintain(note);
  }

  void Resign() override {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Lead> lead = std::move(lead_);
    lock.unlock();
    if (lead != nullptr) lead->Resign();
  }

  void Abandon() override { session_->Abandon(); }

 private:
  std::shared_ptr<Lead> CurrentLead() {
    const std::scoped_lock lock(mutex_);
    return lead_;
  }

  // Returns an exclusive producer. kAborted: the topic has one that must be left alone.
  StatusOr<std::unique_ptr<Producer>> TakeTopic(const Cursor& cursor) {
    const std::string topic = admin_.FullName(admin_.log_topic());
    StatusOr<std::unique_ptr<Producer>> producer = client_.Produce(topic, Access::kExclusive);
    const Clock::time_point start = Clock::now();
    while (absl::IsAborted(producer.status()) && cursor.writer() == 0 &&
           Clock::now() < start + kHandover && tail_.cursor().term() == cursor.term()) {
      std::this_thread::sleep_for(kGlance);
      producer = client_.Produce(topic, Access::kExclusive);
    }
    if (!absl::IsAborted(producer.status())) {
      blocked_.reset();
      return producer;
    }
    if (!blocked_ || blocked_->term != cursor.term()) blocked_ = {cursor.term(), start};

    // With no leader, what is in the way is a replica that stalled as it claimed or resigned.
    const bool stalled = cursor.writer() == 0
                             ? start - blocked_->since > session_->settings().failover_timeout
                             : presence_.Of(cursor.term()) == Presence::Verdict::kSilent;
    if (!stalled) return producer;
    RETURN_IF_ERROR(session_->Sync());
    if (tail_.cursor().term() != cursor.term()) return producer;
    // A fencing producer is not kept. Were it deposed in turn, it would reconnect and, before the
    // broker saw how old it is, evict its successor.
    ASSIGN_OR_RETURN(const auto fence, client_.Produce(topic, Access::kFencing));
    fence->Close();
    return client_.Produce(topic, Access::kExclusive);
  }

  struct Blocked {
    Term term;
    Clock::time_point since;
  };

  const std::shared_ptr<Session> session_;
  Client& client_;
  const Admin& admin_;
  Tail& tail_;
  Presence presence_;

  std::mutex claim_mutex_;
  std::optional<Blocked> blocked_;

  std::mutex mutex_;
  std::shared_ptr<Lead> lead_;
};

}  // namespace
}  // namespace pulsar

StatusOr<std::unique_ptr<SharedLog>> OpenPulsarLog(const LogSettings& settings) {
  ASSIGN_OR_RETURN(std::shared_ptr<pulsar::Session> session, pulsar::Session::Open(settings));
  return std::make_unique<pulsar::PulsarLog>(std::move(session));
}

}  // namespace armada
