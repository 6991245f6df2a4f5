#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "daemon/auth/auth_settings.h"
#include "daemon/auth/waiting_room.h"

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

  const std::vector<Account>& accounts() const { return accounts_; }

  // kUnauthenticated, alike in words and in time, for an unknown name and for a wrong password.
  // kUnavailable if too many wrong ones are waiting to be hashed.
  StatusOr<const Account*> Check(const std::string& name, const std::string& password);

 private:
  const Account& DecoyFor(const std::string& name) const;

  const std::vector<Account> accounts_;
  const std::string key_;  // Random. It salts what is remembered.
  std::string decoy_key_;  // Secret too, and the same after a restart.

  WaitingRoom room_;
  std::mutex mutex_;
  std::map<std::string, std::string> remembered_;  // By name.
};

}  // namespace armada
