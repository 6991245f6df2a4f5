#pragma once

#include <chrono>
#include <string>

#include "core/base/time.h"

namespace armada {

// The time since the machine started. Unlike the steady clock, it counts a suspend.
Duration Uptime();

// How long an executor may go on without its control plane. All times are as Uptime gives them.
// Not thread-safe.
class Lease {
 public:
  // Takes up the lease that `file` records, or else begins one of the default length. With no
  // `file`, nothing is recorded.
  Lease(std::string file, Duration now);

  // After a call that was sent at `sent` has succeeded.
  void Renew(Duration sent, Duration length);
  // Renew does it often enough that a crash shortens the lease by little.
  void Save();

  Duration length() const { return length_; }
  Duration end() const { return renewed_ + length_; }

 private:
  const std::string file_;
  const std::string boot_;
  Duration renewed_;
  Duration length_ = std::chrono::hours(1);
  Duration saved_;  // What the file has for renewed_.
  bool warned_ = false;
};

}  // namespace armada
