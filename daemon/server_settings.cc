#include "daemon/server_settings.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>

#include "core/base/text.h"

namespace armada {
namespace {

std::string ReadAddress(const Setting& setting) {
  if (!setting.present()) return "";
  StatusOr<std::string> address = ParseListenAddress(setting.Text());
  if (!address.ok()) setting.Refuse(Message(address.status()));
  return std::move(address).value_or("");
}

std::optional<TlsFiles> ReadTls(const Setting& setting, const std::filesystem::path& folder) {
  const Section fields = setting.Map({"enabled", "certPath", "keyPath"});
  if (!fields["enabled"].Bool(setting.present())) return std::nullopt;
  TlsFiles files{folder / fields.Required("certPath").Text(),
                 folder / fields.Required("keyPath").Text()};
  if (const Status status = CheckTlsFiles(files); !status.ok()) setting.Refuse(Message(status));
  return files;
}

std::string ReadHost(const Setting& setting) {
  std::string host = Lower(setting.Name());
  if (host.find_first_of("/* ") != std::string::npos ||
      (host.find(':') != std::string::npos && !(host.starts_with('[') && host.ends_with(']')))) {
    setting.Refuse("this is not a host name; write one with no port, as in armada.example.com");
  }
  return host;
}

std::string ReadOrigin(const Setting& setting) {
  std::string origin = Lower(setting.Name());
  if (origin.ends_with('/')) origin.pop_back();
  if ((!origin.starts_with("http://") && !origin.starts_with("https://")) ||
      std::ranges::count(origin, '/') != 2 || origin.find('*') != std::string::npos) {
    setting.Refuse("this is not an origin; write one such as https://lookout.example.com");
  }
  return origin;
}

}  // namespace

StatusOr<std::string> ParseListenAddress(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  const std::string host = text.substr(0, colon);
  const std::int64_t port =
      colon == std::string::npos ? -1 : ParseInt(text.substr(colon + 1)).value_or(-1);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (port < 0 || port > UINT16_MAX ||
      host.find_first_of(bracketed ? "/ " : "/ :[]") != std::string::npos) {
    return InvalidArgument("'{}' is not an address; write one such as 127.0.0.1:50051",
                           Excerpt(text));
  }
  return fmt::format("{}:{}", host.empty() ? "[::]" : host, port);
}

ServerSettings ReadServerSettings(const Setting& setting, const std::string& folder) {
  const Section fields = setting.Map({"grpcListen", "httpListen", "tls", "requestTimeout",
                                      "allowedHosts", "corsAllowedOrigins", "extensions"});
  Port common{.tls = ReadTls(fields["tls"], folder)};
  common.request_timeout = fields["requestTimeout"].Period(common.request_timeout);
  if (common.request_timeout < std::chrono::milliseconds(100) ||
      common.request_timeout > std::chrono::hours(1)) {
    fields["requestTimeout"].Refuse("this is out of range; give from 100ms to 1h");
  }

  ServerSettings server{
      .grpc = common, .http = common, .extensions = fields["extensions"].Bool(true)};
  server.grpc.address = ReadAddress(fields["grpcListen"]);
  server.http.address = ReadAddress(fields["httpListen"]);
  for (const Setting& host : fields["allowedHosts"].Items()) {
    server.allowed_hosts.push_back(ReadHost(host));
  }
  for (const Setting& origin : fields["corsAllowedOrigins"].Items()) {
    server.allowed_origins.push_back(ReadOrigin(origin));
  }
  return server;
}

Status CheckExposure(const ServerSettings& server, const AuthSettings& auth,
                     std::vector<std::string>& warnings) {
  for (const Port* port : {&server.grpc, &server.http}) {
    const std::string& address = port->address;
    if (address.empty()) continue;
    if (!auth.anonymous && !auth.join_tokens && !auth.HasCredentials()) {
      return InvalidArgument(
          "{}: a port without credentials lets whoever reaches it run commands as you; set up "
          "`auth` in config.yaml, or add --allow-anonymous to accept that on loopback",
          address);
    }
    if (auth.anonymous && !port->IsLoopback()) {
      return InvalidArgument(
          "{}: --allow-anonymous is for loopback only; use 127.0.0.1{}, or set up `auth` in "
          "config.yaml without it",
          address, address.substr(address.rfind(':')));
    }
    if (!port->tls && !port->IsLoopback()) {
      warnings.push_back(fmt::format(
          "credentials reach {} unencrypted; set server.tls, unless a proxy encrypts them",
          address));
    }
  }
  return OkStatus();
}

}  // namespace armada
