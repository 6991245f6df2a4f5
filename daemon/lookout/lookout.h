#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "daemon/http/server.h"
#include "daemon/lookout/gateway.h"
#include "daemon/lookout/share_history.h"

namespace armada {

// The web page's side in the daemon. Thread-safe.
class Lookout {
 public:
  // The daemon's HTTP port as it listens, and the host at which others reach it, if that was given.
  struct Door {
    Port port;
    std::string advertised_host;
  };

  // Adds its methods to `router`. Sessions are kept in `folder`.
  Lookout(Router& router, const Backend& backend, const LookoutSettings& settings,
          const std::string& folder, std::function<Door()> find_door);

  void OfferLogins(const AuthSettings& auth) { gateway_.OfferLogins(auth, settings_); }
  // For the daemon's HTTP port.
  std::vector<HttpRoute> Routes();

 private:
  StatusOr<v1::LookoutLink> CreateLink(const Caller& caller, const v1::CreateLinkRequest& request);
  StatusOr<std::string> FindOrigin(bool for_own_user);
  StatusOr<std::string> OpenOwnPort();

  const LookoutSettings& settings_;
  const std::string folder_;
  const std::function<Door()> find_door_;
  std::optional<ShareRecorder> shares_;
  LookoutSessions sessions_;
  LookoutGateway gateway_;
  std::mutex mutex_;
  std::unique_ptr<HttpServer> own_port_;
};

}  // namespace armada
