#pragma once

#include <optional>
#include <string>

#include "core/base/files.h"
#include "core/login/credentials.h"
#include "core/login/token.h"

namespace armada {

// One login's tokens, in a file that only this user can read and that processes share.
class TokenCache {
 public:
  // Logins that differ in provider, client, grant, user, scopes or parameters get different files.
  TokenCache(std::string folder, const OpenIdLogin& login);

  // Needs no lock. Nothing if the file is missing, damaged or another user's.
  std::optional<Token> Load() const;

  // A provider that rotates refresh tokens ends the login when one is used twice. So hold this from
  // the Load of one to the Store of its successor. kUnavailable if another process keeps it.
  StatusOr<Fd> Lock(const LoginHost& host) const;

  // These need the lock.
  Status Store(const Token& token) const;
  Status Remove() const;

 private:
  std::string folder_;
  std::string stem_;
};

}  // namespace armada
