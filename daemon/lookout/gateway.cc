#include "daemon/lookout/gateway.h"

#include <algorithm>
#include <array>

#include "core/api/codec/emit.h"
#include "core/api/codec/yaml.h"
#include "core/base/text.h"
#include "daemon/lookout/connect.h"
#include "daemon/rpc/gzip.h"
#include "web/assets.h"

namespace armada {
namespace {

// A session of the daemon's own user can do these and no more, and so cannot run a new command.
constexpr auto kMethodsOfThePage = std::to_array<std::string_view>({
    "/api.Submit/PreemptJobs",         "/armadad.v1.Batch/CancelJobs",
    "/armadad.v1.Batch/CountJobs",     "/armadad.v1.Batch/DescribeJob",
    "/armadad.v1.Batch/ReadLogs",      "/armadad.v1.Batch/ReprioritizeJobs",
    "/armadad.v1.Batch/RerunJobs",     "/armadad.v1.Cluster/ListExecutors",
    "/armadad.v1.Cluster/ListNodes",   "/armadad.v1.Lookout/FindJobIds",
    "/armadad.v1.Lookout/FindJobs",    "/armadad.v1.Lookout/GetGraph",
    "/armadad.v1.Lookout/GetJob",      "/armadad.v1.Lookout/GetShareHistory",
    "/armadad.v1.Lookout/GetViewer",   "/armadad.v1.Lookout/GroupJobs",
    "/armadad.v1.Monitor/GetOverview", "/armadad.v1.Monitor/ReadAttempts",
    "/armadad.v1.Remotes/ListRemotes",
});

constexpr auto kMediaTypes = std::to_array<std::pair<std::string_view, const char*>>({
    {".html", "text/html; charset=utf-8"},
    {".js", "text/javascript; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},
    {".svg", "image/svg+xml"},
    {".png", "image/png"},
    {".woff2", "font/woff2"},
    {".txt", "text/plain; charset=utf-8"},
});

constexpr std::size_t kLongestSessionRequest = 1000;

const WebAsset* FindAsset(std::string_view path) {
  const std::span<const WebAsset> assets = WebAssets();
  const auto found = std::ranges::find(assets, path, &WebAsset::path);
  return found == assets.end() ? nullptr : &*found;
}

HttpAdmission ToThePage(const HttpRequest&, const Waker&) {
  return HttpResponse{.status = 302, .headers = {{"Location", "/lookout/"}}};
}

}  // namespace

void LookoutGateway::OfferLogins(const AuthSettings& auth, const LookoutSettings& settings) {
  std::string open_id = "null";
  std::vector<std::string> reachable = {"'self'"};
  if (auth.open_id) {
    std::vector<std::string> scopes;
    scopes.reserve(settings.scopes.size());
    for (const std::string& scope : settings.scopes) scopes.push_back(JsonString(scope));
    open_id = fmt::format(
        R"({{"providerUrl":{},"clientId":{},"scopes":[{}]}})",
        JsonString(auth.open_id->provider_url),
        JsonString(settings.client_id.empty() ? auth.open_id->client_id : settings.client_id),
        Join(scopes, ","));
    reachable.push_back(OriginOf(auth.open_id->provider_url));
    reachable.insert(reachable.end(), settings.provider_origins.begin(),
                     settings.provider_origins.end());
  }
  const std::scoped_lock lock(mutex_);
  logins_ = fmt::format(R"({{"anonymous":{},"password":{},"token":{},"oidc":{}}})", auth.anonymous,
                        !auth.password_accounts.empty(), !auth.token_accounts.empty(), open_id);
  security_policy_ = fmt::format(
      "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
      "font-src 'self'; connect-src {}; base-uri 'none'; form-action 'self'; "
      "frame-ancestors 'none'; require-trusted-types-for 'script'",
      Join(reachable, " "));
}

std::vector<HttpRoute> LookoutGateway::Routes() {
  const auto logins = [this](const HttpRequest&, const Waker&) -> HttpAdmission {
    const std::scoped_lock lock(mutex_);
    return HttpResponse{.body = logins_};
  };
  const auto session = [this](const HttpRequest&, const Waker&) -> HttpAdmission {
    return HttpResponder(std::bind_front(&LookoutGateway::Redeem, this));
  };
  const auto sign_out = [this](const HttpRequest& request, const Waker&) -> HttpAdmission {
    const Status ended = sessions_.End(request.Header("authorization"));
    return ended.ok() ? HttpResponse{.status = 204} : ConnectError(ended);
  };
  const auto page = [this](const HttpRequest& request, const Waker&) -> HttpAdmission {
    return Page(request);
  };
  return {{"GET", "/", ToThePage},
          {"GET", "/lookout", ToThePage},
          {"GET", "/lookout/api/config", logins},
          {"POST", "/lookout/api/session", session},
          {"DELETE", "/lookout/api/session", sign_out},
          {"POST", "/lookout/api/{service}/{method}", std::bind_front(&LookoutGateway::Call, this)},
          {"GET", "/lookout/*", page}};
}

HttpResponse LookoutGateway::Page(const HttpRequest& request) {
  const std::string path = Join(std::span(request.path).subspan(1), "/");
  const WebAsset* asset = FindAsset(path);
  // These have their content's hash in their names.
  const bool fixed = path.starts_with("assets/");
  if (asset == nullptr && !fixed && !path.starts_with("api/")) asset = FindAsset("index.html");
  if (asset == nullptr) {
    return HttpError(WebAssets().empty() ? NotFound("this armadad was built without Lookout")
                                         : NotFound("Lookout has no such file; reload the page"));
  }

  HttpResponse response{.content_type = "application/octet-stream"};
  for (const auto& [ending, type] : kMediaTypes) {
    if (asset->path.ends_with(ending)) response.content_type = type;
  }
  const std::scoped_lock lock(mutex_);
  response.headers = {{"Content-Security-Policy", security_policy_},
                      {"Cache-Control", fixed ? "max-age=31536000, immutable" : "no-cache"},
                      {"Cross-Origin-Opener-Policy", "same-origin"},
                      {"Cross-Origin-Resource-Policy", "same-origin"},
                      {"Referrer-Policy", "same-origin"},
                      {"Vary", "Accept-Encoding"}};
  if (request.Header("accept-encoding").find("gzip") != std::string_view::npos) {
    response.headers.emplace_back("Content-Encoding", "gzip");
    response.body = asset->gzipped;
  } else {
    response.body = GunzipRequest(asset->gzipped).value_or("");
  }
  return response;
}

HttpResponse LookoutGateway::Redeem(const std::string& body) {
  const StatusOr<YamlNode::Ptr> root = ParseYaml(body.substr(0, kLongestSessionRequest), "request");
  const YamlNode* code = root.ok() ? (*root)->Find("code") : nullptr;
  if (code == nullptr) return ConnectError(InvalidArgument(R"(send {{"code": CODE}})"));
  const StatusOr<LookoutSessions::Grant> grant = sessions_.Redeem(code->text);
  if (!grant.ok()) return ConnectError(grant.status());
  return {.body = fmt::format(R"({{"authorization":{},"lasting":{}}})",
                              JsonString(grant->authorization), grant->lasting)};
}

HttpAdmission LookoutGateway::Call(const HttpRequest& request, const Waker& waker) {
  const std::string path = fmt::format("/{}/{}", request.path.at(2), request.path.at(3));
  if (std::ranges::count(kMethodsOfThePage, path) == 0) {
    return ConnectError(Error(StatusCode::kUnimplemented, "Lookout does not call {}; use gRPC",
                              Excerpt(path, 200)));
  }
  const std::string_view header = request.Header("authorization");
  const StatusOr<bool> own_user = sessions_.IsOwnUser(header);
  if (!own_user.ok()) return ConnectError(own_user.status());
  const Peer peer = *own_user ? Peer{.local = true} : Peer{.authorization = std::string(header)};
  return AdmitConnectCall(router_, path, peer, request, waker);
}

}  // namespace armada
