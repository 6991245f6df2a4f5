#pragma once

#include <string>

#include "core/config/section.h"

namespace armada {

// The `auth` section of the configuration.
struct AuthSettings {
  bool anonymous = false;

  // Whether there is any way to log in.
  bool HasCredentials() const;
};

// Relative paths start at `folder`.
AuthSettings ReadAuthSettings(const Setting& setting, const std::string& folder);

}  // namespace armada
