#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "core/base/status.h"
#include "daemon/auth/auth_settings.h"
#include "daemon/auth/jwt.h"

namespace armada {

// The keys that an OpenID provider publishes. A thread of its own keeps them current, and the last
// good ones serve while the provider is down. Thread-safe.
class ProviderKeys {
 public:
  struct Snapshot {
    std::string issuer;
    KeySet keys;
    Status status;  // Of the last attempt to fetch them.
  };

  explicit ProviderKeys(OpenIdSettings settings);
  ~ProviderKeys();

  // Never blocks.
  std::shared_ptr<const Snapshot> Get();

  // Asks the provider and waits for the outcome, unless that was done a moment ago. If an attempt
  // has ended since `seen` was got, that one counts. Returns the status of the last attempt.
  Status Refresh(const Snapshot& seen);
  // Whether Refresh would return at once.
  bool IsFresh(const Snapshot& seen);

  // Asks the provider, and does not wait.
  void RefreshSoon();

 private:
  using Clock = std::chrono::steady_clock;

  bool IsFreshLocked(const Snapshot& seen) const;
  void KeepCurrent();

  const OpenIdSettings settings_;
  std::atomic<bool> stopping_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<const Snapshot> snapshot_;  // Each attempt makes a new one.
  bool wanted_ = false;
  bool fetching_ = true;
  Clock::time_point rest_until_;  // Tokens cause no fetch before this.

  std::jthread thread_;
};

// Some providers end their name with a slash, and people leave it out or add it.
bool IsSameProvider(std::string_view a, std::string_view b);

}  // namespace armada
