#pragma once

// The sections `remotes` and `routes` of the configuration.

#include <chrono>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/api/proto/armadad/log.pb.h"
#include "core/login/remote_settings.h"

namespace armada {

class Setting;

struct RemoteConfig {
  std::string name;
  std::string source;  // The file that defines it.
  RemoteSettings connection;
  std::string binoculars_url;  // May have {CLUSTER_ID} in it.
  std::string default_queue;
  std::string default_namespace;
  // What only an armadad can do, and Armada's server would do wrong in silence:
  bool processes = false;
  bool files = false;
  // How long it may know nothing of a job that it accepted. Armada's queries trail its submits.
  Duration patience = std::chrono::minutes(5);
};

struct FederationSettings {
  static constexpr std::string_view kAnyQueue = "*";

  std::map<std::string, RemoteConfig> remotes;
  // By queue. A route without targets stays here, and a target's queue may be empty.
  std::map<std::string, armadad::log::v1::Route> routes;
};

// Each file NAME.yaml of `folder`, which need not exist, is a remote.
Status ReadRemoteFiles(const std::string& folder, FederationSettings& settings);

// After that. `path` is the file of the two settings.
void ReadFederation(const Setting& remotes, const Setting& routes, const std::string& path,
                    FederationSettings& settings);

}  // namespace armada
