#pragma once

#include <string>

#include "core/base/status.h"

namespace armada {

struct TargetFlags {
  std::string url;      // --armadaUrl
  std::string context;  // --context
  std::string config;   // --config
};

// The server that a command is for.
struct Target {
  std::string url;  // Empty for this machine's daemon.
  bool tls = false;
  std::string authorization;     // The header's value, if any.
  std::string unsupported_auth;  // A configured way to log in that we cannot use.

  bool local() const { return url.empty(); }
};

// From the flags, the environment and Armada's client configuration, in that order. It is local
// only if none of them names a server; a configuration that cannot be read is an error, never
// local.
StatusOr<Target> ResolveTarget(const TargetFlags& flags);

}  // namespace armada
