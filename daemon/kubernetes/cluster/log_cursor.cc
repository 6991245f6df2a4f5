#include "daemon/kubernetes/cluster/log_cursor.h"

#include <algorithm>
#include <limits>

#include "core/api/codec/scalars.h"

namespace armada {
namespace {

constexpr std::int64_t kSecondNs = 1'000'000'000;
// The most that a line's stamp may lie before that of an earlier line.
constexpr std::int64_t kDisorderSeconds = 10;
constexpr std::size_t kMaxStampBytes = 40;
constexpr std::size_t kMaxComplaintBytes = 300;

}  // namespace

std::string LogCursor::Since() const {
  return newest_ns == 0 ? "" : FormatRfc3339((newest_ns / kSecondNs) - kDisorderSeconds);
}

void LogDecoder::Decode(std::string_view data, std::string& to) {
  while (!data.empty()) {
    if (place_ == Place::kStamp) {
      const char next = data.front();
      if (next != '\n') data.remove_prefix(1);
      if (next != ' ' && next != '\n') head_ += next;
      if (next == ' ' || next == '\n' || head_.size() > kMaxStampBytes) BeginLine();
      continue;
    }
    std::string_view text = data.substr(0, std::min(data.find('\n'), data.size() - 1) + 1);
    data.remove_prefix(text.size());
    const bool stamped = place_ == Place::kText;
    if (text.ends_with('\n')) place_ = Place::kStamp;
    if (!stamped) {
      unstamped_ += text.substr(0, kMaxComplaintBytes - unstamped_.size());
    } else if (!seeking_) {
      const std::uint64_t skipped = std::min<std::uint64_t>(to_skip_, text.size());
      to_skip_ -= skipped;
      text.remove_prefix(skipped);
      to += text;
      cursor_.beyond += text.size();
    }
  }
}

void LogDecoder::BeginLine() {
  const std::optional<UnixTime> stamp = ParseRfc3339(head_);
  const bool stamped = stamp && stamp->seconds > 0 &&
                       stamp->seconds < std::numeric_limits<std::int64_t>::max() / kSecondNs;
  place_ = stamped ? Place::kText : Place::kUnstamped;
  unstamped_ = stamped ? "" : head_ + " ";
  head_.clear();
  if (!stamped) return;

  const std::int64_t ns = (stamp->seconds * kSecondNs) + stamp->nanos;
  if (ns > cursor_.newest_ns) {
    gap_ = gap_ || seeking_;
    cursor_ = {.newest_ns = ns};
    to_skip_ = 0;
  }
  if (ns == cursor_.newest_ns) seeking_ = false;
}

}  // namespace armada
