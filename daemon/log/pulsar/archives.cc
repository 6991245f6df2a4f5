#include "daemon/log/pulsar/archives.h"

#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "core/base/text.h"
#include "daemon/log/pulsar/fold.h"
#include "daemon/log/pulsar/pieces.h"

namespace armada::pulsar {
namespace {

constexpr int kPiecesInFlight = 16;

}  // namespace

ArchiveWriter::ArchiveWriter(Archives& archives, std::string topic) : archives_(archives) {
  const std::scoped_lock lock(archives_.mutex_);
  archives_.being_written_.insert(topic);
  archive_.set_topic(std::move(topic));
}

ArchiveWriter::~ArchiveWriter() {
  if (producer_ != nullptr) producer_->Close();
  const std::scoped_lock lock(archives_.mutex_);
  archives_.being_written_.erase(archive_.topic());
}

Status ArchiveWriter::Add(BasePart kind, std::string_view part) {
  const std::string copy(part);
  return CutIntoPieces({&copy, 1}, [&](Piece piece) {
    piece.set_kind(static_cast<std::uint32_t>(kind));
    Entry entry;
    *entry.mutable_piece() = std::move(piece);
    entry.set_sequence(archive_.pieces());
    const std::string message = Encode(entry);
    producer_->Send(message);
    archive_.set_pieces(archive_.pieces() + 1);
    archive_.set_bytes(archive_.bytes() + message.size());
    return AwaitAllBut(kPiecesInFlight);
  });
}

StatusOr<Archive> ArchiveWriter::Finish(Position position) {
  RETURN_IF_ERROR(AwaitAllBut(0));
  archive_.set_position(position);
  return archive_;
}

Status ArchiveWriter::AwaitAllBut(std::uint64_t pieces) {
  const Client& client = archives_.client_;
  const Clock::time_point deadline = Clock::now() + 4 * client.patience();
  while (producer_->acknowledged() + pieces < archive_.pieces()) {
    RETURN_IF_ERROR(client.CheckWanted());
    RETURN_IF_ERROR(producer_->Health());
    if (Clock::now() > deadline) return Unavailable("Pulsar does not store {}", archive_.topic());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return OkStatus();
}

// With the id in it, no topic of another log has this prefix.
Archives::Archives(Client& client, const Admin& admin, const std::string& log_id)
    : client_(client), admin_(admin), prefix_(fmt::format("{}-{}-", admin.log_topic(), log_id)) {}

StatusOr<std::unique_ptr<ArchiveWriter>> Archives::Begin(std::string_view purpose, Term term) {
  std::unique_lock lock(mutex_);
  const std::string topic = fmt::format("{}{}-{}-{}", prefix_, term, purpose, ++begun_);
  lock.unlock();
  auto writer = std::make_unique<ArchiveWriter>(*this, topic);
  RETURN_IF_ERROR(admin_.EnsureTopic(topic));
  RETURN_IF_ERROR(admin_.Keep(topic));
  ASSIGN_OR_RETURN(writer->producer_, client_.Produce(admin_.FullName(topic), Access::kShared));
  return writer;
}

Status Archives::Sweep(Lead& lead, const Tail& tail) {
  // In this order, an archive that is committed meanwhile is either not listed or spared.
  ASSIGN_OR_RETURN(const JsonValue topics, admin_.Call("GET", "persistent/" + admin_.space()));
  std::unique_lock lock(mutex_);
  std::set<std::string> spared = being_written_;
  lock.unlock();
  const State state = tail.state();
  // A write in doubt ends the lead, and might yet commit an archive.
  RETURN_IF_ERROR(lead.Check());
  spared.insert({state.base().topic(), state.snapshot().topic()});

  for (const std::string& full_name : topics.Texts()) {
    const std::string topic = full_name.substr(full_name.rfind('/') + 1);
    if (!topic.starts_with(prefix_) || spared.contains(topic)) continue;
    // One of a later term is a later leader's, whom we may not have heard of.
    const std::string_view rest = std::string_view(topic).substr(prefix_.size());
    const std::optional<std::int64_t> term = ParseInt(rest.substr(0, rest.find('-')));
    if (!term || std::cmp_greater(*term, lead.term())) continue;
    // Pulsar refuses while it has a reader. The next sweep tries again.
    admin_.CallTopic("DELETE", topic, "").IgnoreError();
  }
  return OkStatus();
}

Status Archives::Read(const Archive& archive, BasePart kind, LogReader::VisitPart visit) const {
  if (archive.pieces() == 0) return OkStatus();
  const std::string topic = admin_.FullName(archive.topic());
  ASSIGN_OR_RETURN(const std::unique_ptr<TopicReader> reader,
                   client_.Read(topic, Client::kEarliest, kPiecesInFlight));
  Joiner joiner;
  for (std::uint64_t next = 0; next < archive.pieces();) {
    ASSIGN_OR_RETURN(const std::optional<Received> message, NextStored(client_, *reader));
    if (!message) return Error(StatusCode::kDataLoss, "Pulsar no longer has all of {}", topic);
    const std::optional<Entry> entry = Decode(message->body);
    if (!entry || entry->sequence() != next) continue;
    ++next;
    if (entry->piece().kind() != static_cast<std::uint32_t>(kind)) continue;
    joiner.Add(entry->piece());
    if (!entry->piece().last()) continue;
    for (const std::string& part : joiner.Take()) RETURN_IF_ERROR(visit(part));
  }
  return OkStatus();
}

}  // namespace armada::pulsar
