#include "daemon/supervisor/records.h"

#include <fcntl.h>

#include <cstring>
#include <limits>
#include <utility>

#include <zlib.h>

#include "core/os/system.h"

namespace armada {
namespace {

using supervisor::RecordsEntry;

constexpr std::size_t kSlackBytes = std::size_t{1} << 20U;

struct Frame {
  std::uint32_t length;
  std::uint32_t length_check;  // So that a damaged length is not taken for a cut-off entry.
  std::uint32_t crc;
};

std::uint32_t Checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string Encode(const RecordsEntry& entry) {
  const std::string body = entry.SerializeAsString();
  const auto length = static_cast<std::uint32_t>(body.size());
  const Frame frame{length, ~length, Checksum(body)};
  return std::string(reinterpret_cast<const char*>(&frame), sizeof frame) + body;
}

}  // namespace

StatusOr<Records> Records::Open(std::string path, std::string boot_id) {
  Records records;
  records.path_ = std::move(path);
  const StatusOr<std::string> content =
      ReadFile(records.path_, std::numeric_limits<std::int32_t>::max());
  if (!content.ok() && !absl::IsNotFound(content.status())) return content.status();
  const bool intact = records.Load(content.value_or(""));

  records.from_this_boot_ = !boot_id.empty() && records.header_.boot_id() == boot_id;
  if (!intact || !records.from_this_boot_) {
    records.header_.set_boot_id(std::move(boot_id));
    records.header_.set_epoch(Id{RandomSeed(), RandomSeed()}.Bytes());
  }
  RETURN_IF_ERROR(records.Rewrite());
  return records;
}

bool Records::Load(std::string_view content) {
  Frame frame{};
  while (content.size() >= sizeof frame) {
    std::memcpy(&frame, content.data(), sizeof frame);
    content.remove_prefix(sizeof frame);
    if (frame.length_check != ~frame.length) return false;
    if (frame.length > content.size()) break;

    RecordsEntry entry;
    if (frame.crc != Checksum(content.substr(0, frame.length)) ||
        !entry.ParseFromArray(content.data(), static_cast<int>(frame.length))) {
      return false;
    }
    content.remove_prefix(frame.length);
    if (entry.has_header()) header_ = entry.header();
    if (entry.has_run()) runs_[Id::FromBytes(entry.run().report().run())] = entry.run();
    if (entry.has_forgotten()) runs_.erase(Id::FromBytes(entry.forgotten()));
  }
  return true;
}

Status Records::Put(const supervisor::RunRecord& record) {
  RecordsEntry entry;
  *entry.mutable_run() = record;
  runs_[Id::FromBytes(record.report().run())] = entry.run();
  return Append(entry);
}

void Records::Forget(Id run) {
  if (runs_.erase(run) == 0) return;
  RecordsEntry entry;
  entry.set_forgotten(run.Bytes());
  // At worst the run is reported again, and forgotten again.
  Append(entry).IgnoreError();
}

Status Records::Repair() { return file_ ? OkStatus() : Rewrite(); }

Status Records::Append(const RecordsEntry& entry) {
  if (!file_ || file_bytes_ > rewrite_at_bytes_) return Rewrite();
  const std::string bytes = Encode(entry);
  file_bytes_ += bytes.size();
  Status status = WriteAll(file_.get(), bytes);
  if (!status.ok()) file_.Close();  // Nothing may follow a part of an entry.
  return status;
}

Status Records::Rewrite() {
  file_.Close();
  RecordsEntry entry;
  *entry.mutable_header() = header_;
  std::string content = Encode(entry);
  for (const auto& [run, record] : runs_) {
    *entry.mutable_run() = record;
    content += Encode(entry);
  }
  RETURN_IF_ERROR(ReplaceFile(path_, content));
  ASSIGN_OR_RETURN(file_, OpenFile(path_, O_WRONLY | O_APPEND));
  file_bytes_ = content.size();
  rewrite_at_bytes_ = 2 * content.size() + kSlackBytes;
  return OkStatus();
}

}  // namespace armada
