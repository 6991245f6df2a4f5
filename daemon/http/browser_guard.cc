#include "daemon/http/browser_guard.h"

#include <algorithm>
#include <utility>

#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/http/url.h"

namespace armada {

BrowserGuard::BrowserGuard(const Port& port, std::vector<std::string> hosts,
                           std::vector<std::string> origins)
    : tls_(port.tls.has_value()), hosts_(std::move(hosts)), origins_(std::move(origins)) {
  const std::string machine = Lower(HostName());
  hosts_.insert(hosts_.end(),
                {"localhost", machine, machine.substr(0, machine.find('.')), Lower(port.host())});
  for (std::string& host : hosts_) {
    if (host.ends_with('.')) host.pop_back();
  }
  // Browsers leave out a scheme's usual port.
  for (std::string& origin : origins_) {
    const std::string_view usual = origin.starts_with("https:") ? ":443" : ":80";
    if (origin.ends_with(usual)) origin.erase(origin.rfind(':'));
  }
}

std::optional<HttpResponse> BrowserGuard::Intercept(const HttpRequest& request) const {
  const std::string_view host = request.Header("host");
  if (const Status status = CheckHost(host); !status.ok()) return HttpError(status);

  const std::string_view origin = request.Header("origin");
  if (origin.empty()) return std::nullopt;
  if (!IsListed(origin) && !IsOwn(origin, host)) {
    return HttpError(Error(StatusCode::kPermissionDenied,
                           "pages from '{}' may not call this server; to let them, add that origin "
                           "to server.corsAllowedOrigins in config.yaml",
                           Excerpt(origin, 200)));
  }
  if (request.method != "OPTIONS" || request.Header("access-control-request-method").empty()) {
    return std::nullopt;
  }
  HttpResponse preflight;
  preflight.headers = {
      {"Access-Control-Allow-Headers", "Content-Type,Content-Encoding,Accept,Authorization"},
      {"Access-Control-Allow-Methods", "GET,HEAD,POST,PUT,DELETE"},
      {"Access-Control-Max-Age", "600"}};
  return preflight;
}

HttpFields BrowserGuard::SharingHeaders(const HttpRequest& request) const {
  const std::string_view origin = request.Header("origin");
  if (!IsListed(origin)) return {};
  return {{"Access-Control-Allow-Origin", std::string(origin)},
          {"Access-Control-Allow-Credentials", "true"},
          {"Access-Control-Expose-Headers", "Warning,WWW-Authenticate"},
          {"Vary", "Origin"}};
}

Status BrowserGuard::CheckHost(std::string_view header) const {
  if (header.empty()) return OkStatus();  // Every browser sends one.
  const std::optional<Authority> authority = ParseAuthority(header);
  if (!authority) {
    return InvalidArgument("the Host header is malformed; write it as NAME or NAME:PORT");
  }
  // Browsers never ask DNS for a name under localhost.
  if (authority->is_address || authority->host.ends_with(".localhost") ||
      std::ranges::count(hosts_, authority->host) > 0) {
    return OkStatus();
  }
  return Error(StatusCode::kPermissionDenied,
               "this server does not answer to the name '{}'; if it should, add that name to "
               "server.allowedHosts in config.yaml",
               Excerpt(authority->host, 200));
}

bool BrowserGuard::IsListed(std::string_view origin) const {
  return std::ranges::count(origins_, Lower(origin)) > 0;
}

// A proxy may take HTTPS on our behalf, but a page that came by HTTP is not from a port with TLS.
bool BrowserGuard::IsOwn(std::string_view origin, std::string_view host) const {
  const bool secure = origin.starts_with("https://");
  if (!secure && (tls_ || !origin.starts_with("http://"))) return false;
  const std::optional<Authority> page = ParseAuthority(origin.substr(origin.find("//") + 2));
  const std::optional<Authority> own = ParseAuthority(host);
  const auto port = [&](const Authority& authority) -> std::string_view {
    if (!authority.port.empty()) return authority.port;
    return secure ? "443" : "80";
  };
  return page && own && page->host == own->host && port(*page) == port(*own);
}

}  // namespace armada
