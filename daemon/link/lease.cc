#include "daemon/link/lease.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

constexpr Duration kLongest = std::chrono::years(100);

}  // namespace

Duration Uptime() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds(now.tv_sec) +
         std::chrono::duration_cast<Duration>(std::chrono::nanoseconds(now.tv_nsec));
}

// The file is one line: the boot, the length, and the renewal by the uptime and by the calendar.
Lease::Lease(std::string file, Duration now)
    : file_(std::move(file)), boot_(BootId()), renewed_(now), saved_(-kLongest) {
  const std::string text = file_.empty() ? "" : ReadFile(file_).value_or("");
  const std::vector<std::string_view> fields = Split(Trim(text), ',');
  if (fields.size() != 4) return;
  const auto read = [&](std::size_t at) { return Duration(ParseInt(fields[at]).value_or(0)); };
  const Duration length = read(1);
  if (length <= Duration::zero() || length > kLongest || read(3) <= Duration::zero()) return;
  length_ = length;
  // Pods outlive the machine of their executor.
  const bool same_boot = !boot_.empty() && fields[0] == boot_;
  renewed_ = std::min(now, same_boot ? read(2) : now - (Now() - Time(read(3))));
  saved_ = renewed_;
}

void Lease::Renew(Duration sent, Duration length) {
  constexpr int kSavesPerLease = 100;
  const bool changed = std::exchange(length_, std::min(length, kLongest)) != length;
  renewed_ = sent;
  if (changed || renewed_ - saved_ >= length_ / kSavesPerLease) Save();
}

void Lease::Save() {
  if (file_.empty()) return;
  saved_ = renewed_;
  const Status status =
      ReplaceFile(file_, fmt::format("{},{},{},{}\n", boot_, length_.count(), renewed_.count(),
                                     ToMicros(Now() - (Uptime() - renewed_))));
  if (!std::exchange(warned_, !status.ok()) && !status.ok()) {
    LogWarning("cannot record the lease, so a restart may cut it short: {}", Message(status));
  }
}

}  // namespace armada
