#include "daemon/lookout/lookout.h"

#include <utility>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/addresses.h"
#include "daemon/logging/logging.h"
#include "daemon/lookout/queries.h"
#include "web/assets.h"

namespace armada {
namespace {

constexpr std::size_t kLongestAuthorization = std::size_t{32} << 10U;

}  // namespace

Lookout::Lookout(Router& router, const Backend& backend, const LookoutSettings& settings,
                 const std::string& folder, std::function<Door()> find_door)
    : settings_(settings),
      folder_(folder),
      find_door_(std::move(find_door)),
      sessions_(folder + "/lookout.sessions"),
      gateway_(router, sessions_) {
  router.AddUnary<v1::CreateLinkRequest>("/armadad.v1.LookoutLinks/CreateLink",
                                         std::bind_front(&Lookout::CreateLink, this));
  router.AddUnary<v1::SignOutRequest>(
      "/armadad.v1.LookoutLinks/SignOut",
      [this](const Caller&, const v1::SignOutRequest&) -> StatusOr<v1::SignOutReply> {
        RETURN_IF_ERROR(sessions_.EndAll());
        return v1::SignOutReply();
      });
  if (!settings.enabled) return;
  AddLookoutQueries(router, backend);
  router.AddUnary<v1::GetShareHistoryRequest>(
      "/armadad.v1.Lookout/GetShareHistory",
      std::bind_front(&ShareRecorder::Get, &shares_.emplace(backend)));
}

std::vector<HttpRoute> Lookout::Routes() {
  return settings_.enabled ? gateway_.Routes() : std::vector<HttpRoute>();
}

StatusOr<v1::LookoutLink> Lookout::CreateLink(const Caller& caller,
                                              const v1::CreateLinkRequest& request) {
  if (!settings_.enabled) {
    return FailedPrecondition(
        "Lookout is off; remove lookout.enabled from the daemon's config.yaml");
  }
  if (WebAssets().empty()) {
    return FailedPrecondition(
        "this armadad was built without Lookout; build it by scripts/install");
  }
  if (request.authorization().size() > kLongestAuthorization) {
    return InvalidArgument("a login's header has at most {}", HumanBytes(kLongestAuthorization));
  }
  ASSIGN_OR_RETURN(const std::string origin, FindOrigin(caller.local));
  v1::LookoutLink link;
  link.set_url(fmt::format(
      "{}/lookout/#code={}", origin,
      sessions_.NewCode(caller.local ? std::nullopt : std::optional(request.authorization()))));
  return link;
}

StatusOr<std::string> Lookout::FindOrigin(bool for_own_user) {
  const Door door = find_door_();
  if (door.port.address.empty()) {
    if (for_own_user) return OpenOwnPort();
    return FailedPrecondition(
        "this server has no HTTP port; ask its administrator to set server.httpListen");
  }
  if (!settings_.url.empty()) return settings_.url;
  ASSIGN_OR_RETURN(Endpoint endpoint, Endpoint::Parse(door.port.address));
  if (endpoint.IsWildcard() && for_own_user && !door.port.tls) {
    endpoint.host = "127.0.0.1";
  } else if (endpoint.IsWildcard()) {
    endpoint.host = door.advertised_host.empty() ? OutwardHost() : door.advertised_host;
  }
  return fmt::format("{}://{}", door.port.tls ? "https" : "http", endpoint.str());
}

// A browser keeps saved views by port, so it is the same one each time if that can be had.
StatusOr<std::string> Lookout::OpenOwnPort() {
  const std::scoped_lock lock(mutex_);
  if (own_port_ == nullptr) {
    const std::string path = folder_ + "/lookout.port";
    const std::int64_t fallback = ParseInt(Trim(ReadFile(path).value_or(""))).value_or(0);
    StatusOr<std::unique_ptr<HttpServer>> server;
    for (const std::int64_t port : {std::int64_t{settings_.port}, fallback, std::int64_t{0}}) {
      server = HttpServer::Start(gateway_.Routes(), {{fmt::format("127.0.0.1:{}", port)}});
      if (server.ok()) break;
    }
    ASSIGN_OR_RETURN(own_port_, std::move(server));
    const std::string& address = own_port_->address();
    ReplaceFile(path, address.substr(address.rfind(':') + 1) + "\n").IgnoreError();
    LogInfo("serving Lookout at {}", address);
  }
  return "http://" + own_port_->address();
}

}  // namespace armada
