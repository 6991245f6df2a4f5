#pragma once

// Times for a container's output, which goes straight to files and has none of its own.
//
// Whoever reads the output first notes how far each file has grown and when it was last written: a
// mark. The bytes of a mark are a nanosecond apart, and each mark is later than all before it. So a
// time names one place in one order of both streams and all attempts, that order never changes, and
// what is written later comes later in it. A time is never much before the write, but may be long
// after.

#include <array>
#include <cstdint>
#include <functional>
#include <string>

#include <absl/functional/function_ref.h>

#include "daemon/blobs/blob_store.h"
#include "daemon/blobs/key_locks.h"

namespace armada {

// A line up to this long is never cut.
inline constexpr std::size_t kWholeLineBytes = std::size_t{128} << 10U;

// Whether a byte of UTF-8 is any but the first of its character.
constexpr bool ContinuesCharacter(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U;
}

// Stored as it is in memory: marks are of use on machines of one byte order only.
struct LogMark {
  std::int64_t time_ns = 0;  // Of its first byte.
  std::uint64_t size = 0;
  std::array<std::uint64_t, 2> marked{};  // Of each stream, with this mark's bytes.
  std::uint32_t attempt = 0;
  std::uint32_t stream = 0;  // 0 is standard output, and 1 standard error.

  std::uint64_t offset() const { return marked.at(stream) - size; }
  std::int64_t end_ns() const { return time_ns + static_cast<std::int64_t>(size); }
};
static_assert(sizeof(LogMark) == 40, "it is part of the stored format");

// The marks of one container of one job. While this lives, others who open them wait.
class LogMarks {
 public:
  // The blob of one attempt's stream, which need not exist.
  using OutputKey = std::function<std::string(std::uint32_t attempt, std::uint32_t stream)>;

  // `blobs` must outlive the marks.
  static StatusOr<LogMarks> Open(BlobStore& blobs, std::string key, OutputKey output_key);

  // Marks what is new, up to this attempt. Unless it has `ended`, a last line that has no newline
  // is left for later.
  Status CatchUp(std::uint32_t attempt, bool ended);

  std::uint64_t size() const { return size_; }
  StatusOr<LogMark> At(std::uint64_t index) const;
  // The first mark that is not `before`, or size().
  StatusOr<std::uint64_t> Find(absl::FunctionRef<bool(const LogMark&)> before) const;
  // Fewer bytes if the mark, or its file, ends sooner.
  StatusOr<std::string> Read(const LogMark& mark, std::uint64_t from, std::uint64_t limit) const;

 private:
  LogMarks(BlobStore& blobs, std::string key, OutputKey output_key);

  Status MarkAttempt(std::uint32_t attempt, bool ended);
  Status Append(LogMark mark);
  Status Forget(std::uint32_t stream);
  Status Write(std::uint64_t index, const LogMark& mark);

  BlobStore* blobs_;
  std::string key_;
  OutputKey output_key_;
  KeyLocks::Lock lock_;
  std::uint64_t stored_bytes_ = 0;
  std::uint64_t size_ = 0;
  LogMark last_;
};

}  // namespace armada
