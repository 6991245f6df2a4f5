#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "daemon/auth/auth_settings.h"

namespace armada {

// With yescrypt and a fresh salt.
StatusOr<std::string> HashPassword(const std::string& password);

// Refuses a hash that is malformed, weak, or too costly to compute for a stranger. The message
// does not quote it.
Status CheckPasswordHash(const std::string& hash);

// Checks names and passwords. A right password is hashed once and then remembered, so those who
// have logged in never wait behind wrong ones. Thread-safe.
class PasswordChecker {
 public:
  // There is at least one.
  explicit PasswordChecker(std::vector<Account> accounts);

  // kUnauthenticated, alike in words and in time, for an unknown name and for a wrong password.
  // kUnavailable if too many wrong ones are waiting to be hashed.
  StatusOr<const Account*> Check(const std::string& name, const std::string& password);

 private:
  const std::vector<Account> accounts_;
  const std::string key_;  // Random. It salts what is remembered.

  std::mutex mutex_;
  std::condition_variable hashed_;
  std::map<std::string, std::string> remembered_;  // By name.
  int hashing_ = 0;
  int waiting_ = 0;
  std::chrono::steady_clock::time_point wary_until_;
};

}  // namespace armada
