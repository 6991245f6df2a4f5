#include "daemon/federation/snapshot_sender.h"

#include "core/os/system.h"
#include "daemon/workspace/snapshots.h"

namespace armada {
namespace {

constexpr std::uint64_t kPieceBytes = std::uint64_t{256} << 10U;
constexpr auto kTurn = std::chrono::milliseconds(200);
// Far less than a server keeps a part that it has just been asked about.
constexpr auto kTrustedFor = std::chrono::seconds(2);

}  // namespace

StatusOr<bool> SnapshotSender::Advance(const SnapshotName& snapshot, const std::string& queue,
                                       const std::stop_token& stop) {
  const Clock::time_point began = Clock::now();
  std::erase_if(confirmed_, [&](const auto& entry) { return entry.second + kTrustedFor < began; });
  if (confirmed_.contains(snapshot)) return true;
  if (parts_.empty() || current_ != snapshot) RETURN_IF_ERROR(Begin(snapshot));
  while (!parts_.empty()) {
    if (Clock::now() > began + kTurn) return false;
    if (Status sent = SendPiece(queue, stop); !sent.ok()) {
      parts_.clear();
      return sent;
    }
  }
  confirmed_[snapshot] = Clock::now();
  return true;
}

Status SnapshotSender::Begin(const SnapshotName& snapshot) {
  ASSIGN_OR_RETURN(const v1::Snapshot description,
                   Shelf(blobs_, snapshot.shelf).Describe(snapshot.part));
  current_ = snapshot;
  parts_ = PartsOf(description);
  parts_.insert(parts_.begin(), snapshot.part);  // A server takes it only after the others.
  offset_ = 0;
  return OkStatus();
}

Status SnapshotSender::SendPiece(const std::string& queue, const std::stop_token& stop) {
  if (offset_ == 0) {
    v1::FindPartRequest request;
    request.set_queue(queue);
    request.set_name(parts_.back());
    v1::FindPartReply reply;
    RETURN_IF_ERROR(client_.Call("/armadad.v1.Files/FindPart", request, reply, stop));
    if (reply.found()) {
      parts_.pop_back();
      return OkStatus();
    }
    upload_ = RandomSeed();
  }
  v1::PutPartRequest piece;
  piece.set_queue(queue);
  piece.set_name(parts_.back());
  piece.set_upload(upload_);
  piece.set_offset(offset_);
  ASSIGN_OR_RETURN(*piece.mutable_data(),
                   Shelf(blobs_, current_.shelf).Read(parts_.back(), offset_, kPieceBytes));
  piece.set_last(piece.data().size() < kPieceBytes);
  v1::PutPartReply reply;
  RETURN_IF_ERROR(client_.Call("/armadad.v1.Files/PutPart", piece, reply, stop));
  offset_ = piece.last() ? 0 : offset_ + kPieceBytes;
  if (piece.last()) parts_.pop_back();
  return OkStatus();
}

}  // namespace armada
