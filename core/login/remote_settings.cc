#include "core/login/remote_settings.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/text.h"
#include "core/config/section.h"
#include "core/os/system.h"

namespace armada {
namespace {

using Grant = OpenIdLogin::Grant;

constexpr std::int64_t kMaxTokenLifetimeSeconds = std::int64_t{1} << 32U;  // Kubernetes's.

bool IsScalar(const Setting& setting) {
  return setting.present() && setting.node()->kind == YamlNode::Kind::kScalar;
}

// The usual refusal of text in place of a map quotes it, and here it may be a secret.
Section ReadScheme(const Setting& setting, Keys keys) {
  if (IsScalar(setting)) {
    setting.Refuse(fmt::format("found text; write a map, with keys such as {}", *keys.begin()));
  }
  return setting.Map(keys);
}

// Armada reads 1 and 0 too.
bool ReadFlag(const Setting& setting, bool fallback = false) {
  if (IsScalar(setting) && (setting.Text() == "1" || setting.Text() == "0")) {
    return setting.Text() == "1";
  }
  return setting.Bool(fallback);
}

// Armada reads text as a list with commas.
std::vector<std::string> ReadWords(const Setting& setting) {
  std::vector<std::string> words;
  if (!IsScalar(setting)) {
    for (const Setting& item : setting.Items()) words.push_back(item.Text());
  } else if (const std::string text = setting.Text(); !text.empty()) {
    for (const std::string_view word : Split(text, ',')) words.emplace_back(word);
  }
  return words;
}

std::string ReadPath(const Setting& setting, const std::string& folder,
                     std::string_view fallback = {}) {
  std::string path = setting.Text();
  if (path.empty()) return std::string(fallback);
  if (path.starts_with("~/")) return UserFolder() + path.substr(1);
  return path.starts_with('/') || folder.empty() ? path : folder + "/" + path;
}

// As in Armada, a scheme whose main key is empty is off, which templates rely on.
bool IsOn(const Setting& scheme, const Section& fields, std::string_view key) {
  if (scheme.is_map() && !scheme.node()->entries.empty() && !fields[key].present()) {
    scheme.Warn(fmt::format("'{}' is missing, so this login is not used; add it", key));
  }
  return !fields[key].Text().empty();
}

Login ReadBasic(const Setting& setting, const std::string&) {
  const Section fields = ReadScheme(setting, {"username", "password"});
  if (!IsOn(setting, fields, "username")) return {};
  BasicLogin login{fields["username"].Text(), fields["password"].Text()};
  if (login.username.find(':') != std::string::npos) {
    fields["username"].Refuse("basic authentication cannot carry a name with ':'; check the name");
  }
  return login;
}

Login ReadToken(const Setting& setting, const std::string& folder) {
  const Section fields = ReadScheme(setting, {"token", "tokenPath"});
  if (!setting.present()) return {};
  TokenLogin login{fields["token"].Text(), ReadPath(fields["tokenPath"], folder)};
  if (login.token.empty() == login.path.empty()) {
    setting.Refuse("this needs exactly one of token and tokenPath");
  }
  return login;
}

Login ReadCommand(const Setting& setting, const std::string&) {
  const Section fields = ReadScheme(setting, {"cmd", "args", "env", "interactive"});
  if (!IsOn(setting, fields, "cmd")) return {};
  CommandLogin login{.argv = ReadWords(fields["args"]),
                     .interactive = ReadFlag(fields["interactive"])};
  login.argv.insert(login.argv.begin(), fields["cmd"].Text());
  if (IsScalar(fields["env"])) fields["env"].Refuse("found text; write a list of name and value");
  for (const Setting& item : fields["env"].Items()) {
    const Section variable = ReadScheme(item, {"name", "value"});
    const Setting name = variable.Required("name");
    if (name.Text().find('=') != std::string::npos) {
      name.Refuse("a name has no '='; put what follows it under value");
    }
    login.environment.emplace_back(name.Name(), variable["value"].Text());
  }
  return login;
}

Login ReadKubernetes(const Setting& setting, const std::string& folder) {
  const Section fields = ReadScheme(setting, {"enabled", "expiry", "serviceAccountPath"});
  if (!ReadFlag(fields["enabled"])) return {};
  return KubernetesLogin{
      std::chrono::seconds(fields["expiry"].Integer(0, 0, kMaxTokenLifetimeSeconds)),
      ReadPath(fields["serviceAccountPath"], folder, kServiceAccountFolder)};
}

template <Grant kGrant>
Login ReadOpenId(const Setting& setting, const std::string& folder) {
  const Section fields = ReadScheme(
      setting, {"providerUrl", "clientId", "clientSecret", "scopes", "extraParams", "caPath",
                "forceNoTls", "localPort", "username", "password", "serviceAccountPath"});
  if (!IsOn(setting, fields, "providerUrl")) return {};
  OpenIdLogin login{
      .grant = kGrant,
      .provider_url = fields["providerUrl"].Text(),
      .ca_file = ReadPath(fields["caPath"], folder),
      .force_no_tls = ReadFlag(fields["forceNoTls"]),
      .client_id = fields.Required("clientId").Text(),
      .client_secret = fields["clientSecret"].Text(),
      .scopes = ReadWords(fields["scopes"]),
      .local_port = static_cast<std::uint16_t>(fields["localPort"].Integer(0, 0, UINT16_MAX)),
      .username = kGrant == Grant::kPassword ? fields.Required("username").Text() : "",
      .password = fields["password"].Text(),
      .service_account_folder =
          ReadPath(fields["serviceAccountPath"], folder, kServiceAccountFolder)};
  if (const Status status = CheckUrl(login.provider_url); !status.ok()) {
    fields["providerUrl"].Refuse(Message(status));
  }
  while (login.provider_url.ends_with('/')) login.provider_url.pop_back();
  for (std::string& scope : login.scopes) scope = std::string(Trim(scope));
  if ((kGrant == Grant::kPkce || kGrant == Grant::kDevice) &&
      std::ranges::count(Split(Join(login.scopes, " "), ' '), "openid") == 0) {
    login.scopes.emplace_back("openid");
  }
  for (const Setting& entry : fields["extraParams"].Entries()) {
    login.extra_parameters.emplace_back(entry.key(), entry.Text());
  }
  return login;
}

struct Scheme {
  std::string_view key;
  Login (*read)(const Setting&, const std::string& folder);
};

// In Armada's order, in which the first that is on wins.
constexpr auto kSchemes = std::to_array<Scheme>({
    {"basicAuth", ReadBasic},
    {"kubernetesNativeAuth", ReadKubernetes},
    {"openIdAuth", ReadOpenId<Grant::kPkce>},
    {"openIdDeviceAuth", ReadOpenId<Grant::kDevice>},
    {"openIdPasswordAuth", ReadOpenId<Grant::kPassword>},
    {"openIdClientCredentialsAuth", ReadOpenId<Grant::kClientCredentials>},
    {"openIdKubernetesAuth", ReadOpenId<Grant::kKubernetes>},
    {"execAuth", ReadCommand},
    {"tokenAuth", ReadToken},
});

// Zero is Armada's way to leave it unset.
Duration ReadPingTime(const Setting& setting, Duration fallback, Duration least) {
  const Duration value = setting.Period();
  if (value <= Duration::zero()) return fallback;
  return std::clamp<Duration>(value, least, std::chrono::hours(24));
}

bool IsSocket(std::string_view url) {
  return url.starts_with("unix:") || url.starts_with("unix-abstract:");
}

// gRPC's own forms may have commas too.
std::vector<std::string_view> SplitAddresses(std::string_view url) {
  if (IsSocket(url) || url.starts_with("ipv4:") || url.starts_with("ipv6:")) return {url};
  std::vector<std::string_view> addresses = Split(url, ',');
  for (std::string_view& address : addresses)
    address = addresses.size() > 1 ? Trim(address) : address;
  return addresses;
}

}  // namespace

std::vector<RemoteSettings> RemoteSettings::Replicas() const {
  const std::vector<std::string_view> addresses = SplitAddresses(url);
  std::vector<RemoteSettings> replicas(addresses.size(), *this);
  for (std::size_t i = 0; i < replicas.size(); ++i) {
    replicas[i].url = addresses[i];
    // With another to turn to, one that has frozen is given up sooner.
    if (replicas.size() > 1 && ping_interval == RemoteSettings().ping_interval) {
      replicas[i].ping_interval = std::chrono::seconds(2);
      replicas[i].ping_timeout = std::min<Duration>(ping_timeout, std::chrono::seconds(3));
    }
  }
  return replicas;
}

bool RemoteSettings::IsLoopback() const {
  if (SplitAddresses(url).size() > 1)
    return std::ranges::all_of(Replicas(), &RemoteSettings::IsLoopback);
  std::string_view address = url;
  if (address.starts_with("dns:///")) address.remove_prefix(std::string_view("dns:///").size());
  return IsSocket(url) || (address.find_first_of("/?#,") == std::string::npos &&
                           IsLoopbackUrl(fmt::format("http://{}", address)));
}

bool RemoteSettings::UsesTls() const {
  if (force_no_tls || IsSocket(url)) return false;
  if (!ca_file.empty()) return true;
  // This test is Armada's, and its users' files rely on it. But localhost.example.com passes too.
  return url.find("localhost") == std::string::npos || (logs_in() && !IsLoopback());
}

Section RemoteFields(const Setting& map, std::span<const std::string_view> more_keys) {
  std::vector<std::string_view> keys = {
      "armadaUrl",         "forceNoTls",           "caPath",
      "grpcKeepAliveTime", "grpcKeepAliveTimeout", "cacheRefreshToken"};
  for (const Scheme& scheme : kSchemes) keys.push_back(scheme.key);
  // Armada's test suite reads these two from the same file.
  keys.insert(keys.end(), {"armadaRestUrl", "executorClusters"});
  keys.insert(keys.end(), more_keys.begin(), more_keys.end());
  return map.MapOf(keys);
}

bool IsLoginKey(std::string_view key) {
  const std::string folded = Folded(key);
  return std::ranges::any_of(kSchemes,
                             [&](const Scheme& scheme) { return Folded(scheme.key) == folded; });
}

RemoteSettings ReadRemoteSettings(const Section& fields, const std::string& folder,
                                  RemoteSettings base) {
  if (const std::string url = fields["armadaUrl"].Text(); !Trim(url).empty()) {
    base.url = Trim(url);
    if (const Status status = CheckRemoteAddress(base.url); !status.ok()) {
      fields["armadaUrl"].Refuse(Message(status));
    }
  }
  base.force_no_tls = ReadFlag(fields["forceNoTls"], base.force_no_tls);
  base.ca_file = ReadPath(fields["caPath"], folder, base.ca_file);
  base.ping_interval =
      ReadPingTime(fields["grpcKeepAliveTime"], base.ping_interval, RemoteSettings().ping_interval);
  base.ping_timeout =
      ReadPingTime(fields["grpcKeepAliveTimeout"], base.ping_timeout, std::chrono::milliseconds(1));
  base.cache_tokens = ReadFlag(fields["cacheRefreshToken"], base.cache_tokens);

  for (const Scheme& scheme : kSchemes) {
    Login login = scheme.read(fields[scheme.key], folder);
    if (std::holds_alternative<std::monostate>(login)) continue;
    base.login = std::move(login);
    base.login_source = scheme.key;
    break;
  }
  return base;
}

Status CheckRemoteAddress(std::string_view url) {
  constexpr std::size_t kMostAddresses = 16;
  if (const std::vector<std::string_view> addresses = SplitAddresses(url); addresses.size() > 1) {
    if (addresses.size() > kMostAddresses || std::ranges::count(addresses, "") > 0) {
      return InvalidArgument("write 1 to {} addresses, with one comma between each two",
                             kMostAddresses);
    }
    for (const std::string_view address : addresses) RETURN_IF_ERROR(CheckRemoteAddress(address));
    return OkStatus();
  }
  if (IsSocket(url)) return OkStatus();
  if (url.find('@') != std::string::npos) {
    return InvalidArgument("the server's address has a user in it; put that under basicAuth");
  }
  const std::string lower = Lower(url);
  if (lower.starts_with("http://") || lower.starts_with("https://") || Printable(url) != url ||
      url.find(' ') != std::string::npos) {
    return InvalidArgument("'{}' is not a gRPC address; write HOST:PORT, such as {}", Excerpt(url),
                           "armada.example.com:443");
  }
  return OkStatus();
}

Status CheckRemoteName(std::string_view name) {
  constexpr std::size_t kLongest = 63;
  if (name == kLocalName) return InvalidArgument("'local' is this machine; choose another name");
  if (!name.empty() && name.size() <= kLongest && name.find_first_of("-_.") != 0 &&
      Lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") ==
          std::string::npos) {
    return OkStatus();
  }
  return InvalidArgument(
      "'{}' is not a name for a remote; use up to {} letters and digits, with '-', '_' or '.' "
      "between them",
      Excerpt(name), kLongest);
}

std::string AuthoritiesFile(const std::string& ca_file) {
  return ca_file.empty() ? GetEnv("SSL_CERT_FILE") : ca_file;
}

}  // namespace armada
