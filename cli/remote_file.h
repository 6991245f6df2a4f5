#pragma once

// The files that define the daemon's remotes.

#include <string>

#include "cli/client/target.h"

namespace armada {

struct RemoteFlags {
  std::string name;
  std::string ca_path;
  std::string token_path;
  std::string binoculars_url;
  std::string queue;
  std::string kubernetes_namespace;
  bool no_tls = false;
  bool processes = false;
  bool files = false;
};

// The text of a remote's file: a copy of the context that `target` names, if any, with the flags
// over it. With neither a context nor an address, the context is the one of the remote's name.
StatusOr<std::string> DescribeRemote(const RemoteFlags& flags, const TargetFlags& target);

// From the daemon's configuration, or the remote's own file.
StatusOr<RemoteSettings> ReadRemote(const std::string& name, const std::string& path);

}  // namespace armada
