#include "daemon/machine/shipment.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/base/files.h"

namespace armada {
namespace {

using linkv1::FilePiece;

constexpr std::size_t kPieceBytes = std::size_t{256} << 10U;
constexpr int kMaxRestarts = 3;

}  // namespace

void Shipment::CatchUp() {
  Load();
  owed_.emplace();
  for (std::size_t stream = 0; stream < logs_.size(); ++stream) {
    owed_->push_back(files_.SizeOf(KeyOf(stream)).value_or(0));
  }
}

StatusOr<bool> Shipment::PutLogs(bool ended, const std::stop_token& stop) {
  Load();
  std::vector<Progress> after = logs_;
  std::vector<FilePiece> pieces;
  bool more = false;
  bool answers = owed_.has_value();
  for (std::size_t stream = 0; stream < after.size(); ++stream) {
    ASSIGN_OR_RETURN(FilePiece piece, ReadNext(KeyOf(stream), after[stream]));
    if (piece.data().empty()) continue;
    if (piece.data().size() == kPieceBytes) {
      more = true;
      answers = answers && (stream >= owed_->size() || after[stream].sent >= (*owed_)[stream]);
    }
    piece.set_kind(stream % 2 == 0 ? FilePiece::STANDARD_OUTPUT : FilePiece::STANDARD_ERROR);
    piece.set_container(stream / 2);
    pieces.push_back(std::move(piece));
  }
  const bool advances = !pieces.empty();
  if (answers) {
    FilePiece& answer = pieces.emplace_back();
    answer.set_run(run_.Bytes());
    answer.set_caught_up(true);
  }
  if (pieces.empty()) return false;

  ASSIGN_OR_RETURN(const bool taken, Put(std::move(pieces), stop));
  if (!taken) {
    std::ranges::fill(logs_, Progress());
    return true;
  }
  logs_ = std::move(after);
  if (answers) owed_.reset();
  if (advances && (more || !ended)) Save();
  return more;
}

StatusOr<bool> Shipment::PutOutputs(const std::stop_token& stop) {
  const std::string key = RunFiles::OutputsKey(run_);
  if (!files_.SizeOf(key)) return false;
  Load();
  Progress after = outputs_;
  ASSIGN_OR_RETURN(FilePiece piece, ReadNext(key, after));
  const bool more = piece.data().size() == kPieceBytes;
  piece.set_kind(FilePiece::OUTPUTS);
  piece.set_last(!more);
  std::vector<FilePiece> pieces;
  pieces.push_back(std::move(piece));
  ASSIGN_OR_RETURN(const bool taken, Put(std::move(pieces), stop));
  outputs_ = taken ? after : Progress();
  if (taken && more) Save();
  return more || !taken;
}

bool Shipment::has_logs() const {
  return std::ranges::any_of(logs_, [](const Progress& log) { return log.before + log.sent > 0; });
}

// A run may be followed before it has any file.
void Shipment::Load() {
  const std::size_t streams = files_.CountContainers(run_) * 2;
  if (streams <= logs_.size()) return;
  logs_.resize(streams);
  const std::string saved = ReadFile(files_.PathOf(RunFiles::ProgressKey(run_))).value_or("");
  if (saved.size() != (streams + 1) * sizeof(Progress)) return;
  std::memcpy(static_cast<void*>(&outputs_), saved.data(), sizeof(Progress));
  std::memcpy(static_cast<void*>(logs_.data()), saved.data() + sizeof(Progress),
              streams * sizeof(Progress));
}

// Without it, the next process would only send some bytes twice.
void Shipment::Save() const {
  std::string bytes;
  const auto add = [&](const Progress& progress) {
    bytes.append(reinterpret_cast<const char*>(&progress), sizeof progress);
  };
  add(outputs_);
  std::ranges::for_each(logs_, add);
  ReplaceFile(files_.PathOf(RunFiles::ProgressKey(run_)), bytes).IgnoreError();
}

StatusOr<FilePiece> Shipment::ReadNext(const std::string& key, Progress& progress) const {
  const auto tail_size = [&] { return std::min<std::size_t>(progress.sent, progress.tail.size()); };
  std::size_t known = tail_size();
  StatusOr<std::string> bytes =
      files_.blobs().Read(key, progress.sent - known, known + kPieceBytes);
  if (absl::IsOutOfRange(bytes.status()) ||
      (bytes.ok() && !bytes->starts_with(std::string_view(progress.tail.data(), known)))) {
    progress = {.before = progress.before + progress.sent};
    known = 0;
    bytes = files_.blobs().Read(key, 0, kPieceBytes);
  }
  RETURN_IF_ERROR(bytes.status());

  FilePiece piece;
  piece.set_run(run_.Bytes());
  piece.set_offset(progress.before + progress.sent);
  piece.set_data(bytes->substr(known));
  progress.sent += piece.data().size();
  bytes->copy(progress.tail.data(), tail_size(), bytes->size() - tail_size());
  return piece;
}

StatusOr<bool> Shipment::Put(std::vector<FilePiece> pieces, const std::stop_token& stop) {
  // The control plane does not sync logs, so a power cut there can take some.
  Status status = uplink_.PutFiles(std::move(pieces), stop);
  if (absl::IsOutOfRange(status) && ++restarts_ <= kMaxRestarts) return false;
  if (!status.ok()) return status;
  return true;
}

std::string Shipment::KeyOf(std::size_t stream) const {
  return RunFiles::LogKey(run_, stream / 2, stream % 2 == 1);
}

}  // namespace armada
