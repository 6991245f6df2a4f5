#pragma once

// A kubelet can start a log at a whole second, but not at a byte, and drops a log's beginning as it
// grows. So a place in a log is named by the time stamps that it puts before lines on request.

#include <cstdint>
#include <string>
#include <string_view>

namespace armada {

// The end of what has been read of one container's log. Stamps are nearly in order, not quite.
struct LogCursor {
  std::int64_t newest_ns = 0;  // The latest stamp so far. 0 before the first line.
  std::uint64_t beyond = 0;    // The bytes from the first line that has it, without stamps.

  // The value of sinceTime for reading on, or empty for the beginning.
  std::string Since() const;
};

// Reads one reply that has stamps, and gives the bytes that lie beyond a cursor.
class LogDecoder {
 public:
  explicit LogDecoder(const LogCursor& from)
      : cursor_(from), seeking_(from.newest_ns != 0), to_skip_(from.beyond) {}

  // `data` may end anywhere.
  void Decode(std::string_view data, std::string& to);

  const LogCursor& cursor() const { return cursor_; }
  // The cursor's line was gone, and so others may be.
  bool gap() const { return gap_; }
  // The cursor's line has yet to come.
  bool seeking() const { return seeking_; }
  // At the reply's end: a last line with no stamp, which is how a kubelet reports a failure once it
  // has answered 200. Empty if there is none.
  std::string Complaint() const { return head_.empty() ? unstamped_ : head_; }

 private:
  enum class Place : std::uint8_t { kStamp, kText, kUnstamped };

  void BeginLine();

  LogCursor cursor_;
  bool seeking_;
  std::uint64_t to_skip_;  // Once the cursor's line is found.
  bool gap_ = false;
  Place place_ = Place::kStamp;
  std::string head_;  // Of a line, until it is known whether that is a stamp.
  std::string unstamped_;
};

}  // namespace armada
