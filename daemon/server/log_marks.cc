#include "daemon/server/log_marks.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "core/base/files.h"
#include "core/os/system.h"

namespace armada {
namespace {

using std::chrono::nanoseconds;

// A file's time is from a clock that may be this far behind.
constexpr nanoseconds kKernelTick = std::chrono::milliseconds(10);

struct WrittenStream {
  std::string key;
  std::uint32_t stream = 0;
  std::uint64_t size = 0;
  std::int64_t written_ns = 0;
};

StatusOr<WrittenStream> Observe(BlobStore& blobs, const std::string& key, std::uint32_t stream) {
  ASSIGN_OR_RETURN(const std::optional<BlobInfo> found, blobs.Find(key));
  if (!found) return WrittenStream{key, stream};
  return WrittenStream{key, stream, found->length,
                       nanoseconds(Duration(found->changed_us)).count()};
}

StatusOr<std::string> ReadOutput(BlobStore& blobs, const std::string& key, std::uint64_t offset,
                                 std::size_t limit) {
  StatusOr<std::string> data = blobs.Read(key, offset, limit);
  if (absl::IsOutOfRange(data.status()) || absl::IsNotFound(data.status())) return std::string();
  return data;
}

KeyLocks& LocksOfMarks() {
  static KeyLocks locks;
  return locks;
}

// Where the whole lines end, in a file that is still growing. A line that is already too long to
// stay whole is not waited for, but its last character is, which may be incomplete.
StatusOr<std::uint64_t> EndOfLines(BlobStore& blobs, const std::string& key, std::uint64_t marked,
                                   std::uint64_t size) {
  const std::uint64_t from = size - std::min<std::uint64_t>(size - marked, kWholeLineBytes + 1);
  ASSIGN_OR_RETURN(const std::string tail, ReadOutput(blobs, key, from, size - from));
  if (const std::size_t newline = tail.rfind('\n'); newline != std::string::npos) {
    return from + newline + 1;
  }
  if (tail.size() <= kWholeLineBytes) return marked;
  std::size_t end = tail.size() - 1;
  while (tail.size() - end < 4 && ContinuesCharacter(tail[end])) --end;
  return from + end;
}

}  // namespace

LogMarks::LogMarks(BlobStore& blobs, std::string key, OutputKey output_key)
    : blobs_(&blobs),
      key_(std::move(key)),
      output_key_(std::move(output_key)),
      lock_(LocksOfMarks().Take(key_)) {}

StatusOr<LogMarks> LogMarks::Open(BlobStore& blobs, std::string key, OutputKey output_key) {
  LogMarks marks(blobs, std::move(key), std::move(output_key));
  ASSIGN_OR_RETURN(marks.stored_bytes_, blobs.LengthOf(marks.key_));
  // Marks are not synced, so a power cut may leave zeros, or part of one, at the end.
  for (marks.size_ = marks.stored_bytes_ / sizeof(LogMark); marks.size_ > 0; --marks.size_) {
    ASSIGN_OR_RETURN(marks.last_, marks.At(marks.size_ - 1));
    if (marks.last_.attempt != 0) break;
  }
  return marks;
}

Status LogMarks::CatchUp(std::uint32_t attempt, bool ended) {
  for (std::uint32_t next = std::max(last_.attempt, 1U); next <= attempt; ++next) {
    RETURN_IF_ERROR(MarkAttempt(next, ended || next < attempt));
  }
  return OkStatus();
}

StatusOr<LogMark> LogMarks::At(std::uint64_t index) const {
  LogMark mark;
  ASSIGN_OR_RETURN(const std::string bytes,
                   ReadOutput(*blobs_, key_, index * sizeof mark, sizeof mark));
  std::memcpy(static_cast<void*>(&mark), bytes.data(), bytes.size());
  if (mark.stream < mark.marked.size() && mark.size <= mark.marked.at(mark.stream)) return mark;
  return Error(StatusCode::kDataLoss,
               "the blob {} is damaged; delete it, and the lines get new times", key_);
}

StatusOr<std::uint64_t> LogMarks::Find(absl::FunctionRef<bool(const LogMark&)> before) const {
  std::uint64_t low = 0;
  for (std::uint64_t high = size_; low < high;) {
    const std::uint64_t middle = low + ((high - low) / 2);
    ASSIGN_OR_RETURN(const LogMark mark, At(middle));
    if (before(mark)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

StatusOr<std::string> LogMarks::Read(const LogMark& mark, std::uint64_t from,
                                     std::uint64_t limit) const {
  if (from >= mark.size) return std::string();
  return ReadOutput(*blobs_, output_key_(mark.attempt, mark.stream), mark.offset() + from,
                    std::min(limit, mark.size - from));
}

Status LogMarks::MarkAttempt(std::uint32_t attempt, bool ended) {
  std::array<WrittenStream, 2> outputs;
  for (std::uint32_t stream = 0; stream < outputs.size(); ++stream) {
    ASSIGN_OR_RETURN(outputs.at(stream), Observe(*blobs_, output_key_(attempt, stream), stream));
  }
  if (outputs[1].written_ns < outputs[0].written_ns) std::swap(outputs[0], outputs[1]);
  const std::int64_t now_ns = nanoseconds(Now().time_since_epoch()).count();

  for (const auto& [key, stream, size, written_ns] : outputs) {
    std::uint64_t marked = last_.attempt == attempt ? last_.marked.at(stream) : 0;
    if (size < marked) {
      // The job opened its own output anew, as `> /dev/stdout` does, and that empties a file.
      RETURN_IF_ERROR(Forget(stream));
      marked = 0;
    }
    std::uint64_t end = size;
    if (!ended && size > marked) {
      ASSIGN_OR_RETURN(end, EndOfLines(*blobs_, key, marked, size));
    }
    if (end == marked) continue;
    LogMark mark{.time_ns = std::min(written_ns + kKernelTick.count(), now_ns),
                 .size = end - marked,
                 .attempt = attempt,
                 .stream = stream};
    if (last_.attempt == attempt) mark.marked = last_.marked;
    mark.marked.at(stream) = end;
    RETURN_IF_ERROR(Append(mark));
  }
  return OkStatus();
}

Status LogMarks::Append(LogMark mark) {
  mark.time_ns = std::max(mark.time_ns, last_.end_ns());
  RETURN_IF_ERROR(Write(size_, mark));
  ++size_;
  last_ = mark;
  return OkStatus();
}

// Empties the marks of one stream of the last attempt, after an empty one that keeps their time.
Status LogMarks::Forget(std::uint32_t stream) {
  LogMark restart{.marked = last_.marked, .attempt = last_.attempt, .stream = stream};
  restart.marked.at(stream) = 0;
  RETURN_IF_ERROR(Append(restart));
  for (std::uint64_t index = size_ - 1; index-- > 0;) {
    ASSIGN_OR_RETURN(LogMark mark, At(index));
    if (mark.attempt != restart.attempt || mark.marked.at(stream) == 0) break;
    if (mark.stream != stream) continue;
    mark.size = 0;
    RETURN_IF_ERROR(Write(index, mark));
  }
  return OkStatus();
}

Status LogMarks::Write(std::uint64_t index, const LogMark& mark) {
  const std::uint64_t offset = index * sizeof mark;
  const std::string_view bytes(reinterpret_cast<const char*>(&mark), sizeof mark);
  if (offset >= stored_bytes_) {
    RETURN_IF_ERROR(blobs_->Append(key_, offset, bytes));
    stored_bytes_ = offset + sizeof mark;
    return OkStatus();
  }
  // Only in a folder can a log shrink, or a power cut damage the marks.
  ASSIGN_OR_RETURN(const std::string path, blobs_->FileFor(key_));
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY));
  lseek(file.get(), static_cast<off_t>(offset), SEEK_SET);
  return WithContext(WriteAll(file.get(), bytes), path);
}

}  // namespace armada
