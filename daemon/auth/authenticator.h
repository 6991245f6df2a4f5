#pragma once

#include <memory>
#include <string_view>

#include "core/base/status.h"
#include "daemon/auth/principal.h"

namespace armada {

struct AuthSettings;

// Finds out who is calling over the network. Thread-safe.
class Authenticator {
 public:
  // Waits for no other server, so the daemon starts while a provider is down.
  static std::unique_ptr<Authenticator> Create(const AuthSettings& settings);

  virtual ~Authenticator() = default;

  // One for `settings`, which goes on with the passwords and keys that this one has learnt where
  // their settings are unchanged. So a reload locks nobody out while a provider is down.
  virtual std::unique_ptr<Authenticator> Successor(const AuthSettings& settings) const = 0;

  // `authorization` is the header's value, or empty. It may block for a few seconds.
  //
  // kUnauthenticated: the credentials are missing or wrong.
  // kUnavailable: they cannot be checked now.
  virtual StatusOr<Principal> Authenticate(std::string_view authorization) = 0;
};

}  // namespace armada
