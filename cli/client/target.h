#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/login/credentials.h"
#include "core/login/remote_settings.h"

namespace armada {

class ConfigFiles;

struct TargetFlags {
  std::string url;      // --armadaUrl
  std::string context;  // --context
  std::string config;   // --config
};

// The server that a command is for. Its `url` is empty for this machine's daemon.
struct Target : RemoteSettings {
  std::shared_ptr<Credentials> credentials;  // For the caller to fill in. Null sends none.

  bool local() const { return url.empty(); }
};

// The name that the flags, the environment or the files give, in that order. It may not exist.
std::string ChosenContext(const TargetFlags& flags, const ConfigFiles& config);

// From the flags, the environment and Armada's client configuration, in that order. It is local
// only if none of them names a server; a configuration that cannot be read is an error, never
// local.
StatusOr<Target> ResolveTarget(const TargetFlags& flags, std::vector<std::string>& warnings);

}  // namespace armada
