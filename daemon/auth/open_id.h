#pragma once

#include <string>

#include "core/base/status.h"
#include "daemon/auth/auth_settings.h"
#include "daemon/auth/identity.h"
#include "daemon/auth/jwt.h"
#include "daemon/auth/provider_keys.h"
#include "daemon/auth/waiting_room.h"

namespace armada {

// Checks the bearer tokens of one OpenID Connect provider. Thread-safe.
class OpenIdChecker {
 public:
  explicit OpenIdChecker(const OpenIdSettings& settings);

  const OpenIdSettings& settings() const { return settings_; }
  void RefreshKeys() { keys_.RefreshSoon(); }

  // Blocks only for a token that the keys at hand do not verify.
  //
  // kUnauthenticated: the token is not good.
  // kUnavailable: its key is unknown, and the provider cannot be asked.
  StatusOr<Identity> Check(const Jwt& token);

 private:
  // Returns the provider's own spelling of its name.
  StatusOr<std::string> CheckSignature(const Jwt& token);

  const OpenIdSettings settings_;
  ProviderKeys keys_;
  WaitingRoom room_;
};

}  // namespace armada
