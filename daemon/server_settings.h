#pragma once

#include <string>
#include <vector>

#include "core/config/section.h"
#include "daemon/auth/auth_settings.h"
#include "daemon/rpc/port.h"

namespace armada {

// The `server` section of the configuration.
struct ServerSettings {
  Port grpc;
  Port http;
  std::vector<std::string> allowed_hosts;    // Lower case, with no port.
  std::vector<std::string> allowed_origins;  // Lower case, as scheme://host[:port].
  bool extensions = true;                    // Whether ports serve our own services too.

  bool operator==(const ServerSettings&) const = default;
};

// Relative paths start at `folder`.
ServerSettings ReadServerSettings(const Setting& setting, const std::string& folder);

// `text` as HOST:PORT. With no host it is every address of the machine.
StatusOr<std::string> ParseListenAddress(const std::string& text);

// Refuses a port that would let strangers run commands. Adds a warning for each risk that remains.
Status CheckExposure(const ServerSettings& server, const AuthSettings& auth,
                     std::vector<std::string>& warnings);

}  // namespace armada
