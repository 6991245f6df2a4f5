#pragma once

// How to reach a control plane and log in to it, in the keys of Armada's client configuration.

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/base/status.h"
#include "core/base/time.h"
#include "core/http/urls.h"

namespace armada {

class Section;
class Setting;

// This machine's daemon, as a context and as a place to run a job.
inline constexpr std::string_view kLocalName = "local";

// Where a pod finds its token and its cluster's authority.
inline constexpr std::string_view kServiceAccountFolder =
    "/var/run/secrets/kubernetes.io/serviceaccount";

struct BasicLogin {
  std::string username;
  std::string password;
};

// One of the two.
struct TokenLogin {
  std::string token;
  std::string path;
};

struct CommandLogin {
  std::vector<std::string> argv;
  NamedValues environment;   // Over our own.
  bool interactive = false;  // It gets our standard input.
};

struct OpenIdLogin {
  enum class Grant : std::uint8_t { kPkce, kDevice, kPassword, kClientCredentials, kKubernetes };

  Grant grant = Grant::kPkce;
  std::string provider_url;
  std::string ca_file;
  bool force_no_tls = false;
  std::string client_id;
  std::string client_secret;  // Empty for a public client.
  std::vector<std::string> scopes;
  NamedValues extra_parameters;  // For the request that names the scopes.

  std::uint16_t local_port = 0;        // kPkce. 0 is any.
  std::string username;                // kPassword.
  std::string password;                // kPassword. If empty, the user is asked.
  std::string service_account_folder;  // kKubernetes.
};

struct KubernetesLogin {
  std::chrono::seconds lifetime{};  // 0 leaves it to the cluster.
  std::string service_account_folder;
};

using Login = std::variant<std::monostate, BasicLogin, TokenLogin, CommandLogin, OpenIdLogin,
                           KubernetesLogin>;

struct RemoteSettings {
  std::string url;  // Or those of several replicas, with commas between.
  bool force_no_tls = false;
  std::string ca_file;  // PEM. If given, no other authority is trusted.
  // Armada's server drops clients that ping more often than this.
  Duration ping_interval = std::chrono::seconds(10);
  Duration ping_timeout = std::chrono::seconds(5);

  Login login;
  std::string login_source;  // For messages: the key, such as "execAuth".
  bool cache_tokens = true;

  bool logs_in() const { return !std::holds_alternative<std::monostate>(login); }
  // The same settings for each address. There is at least one.
  std::vector<RemoteSettings> Replicas() const;
  bool IsLoopback() const;
  // Credentials leave this machine in clear only under `force_no_tls`.
  bool UsesTls() const;
};

// Checks the keys of a context, which may have `more_keys` too.
Section RemoteFields(const Setting& map, std::span<const std::string_view> more_keys = {});
bool IsLoginKey(std::string_view key);

// What `fields` sets replaces that of `base`; a login is replaced whole. Relative paths start at
// `folder`. Faults go to the reader of `fields`, and none quotes a secret.
RemoteSettings ReadRemoteSettings(const Section& fields, const std::string& folder,
                                  RemoteSettings base = {});

// Refuses what gRPC could not take for a server's address.
Status CheckRemoteAddress(std::string_view url);

// Of a remote of the daemon. It names a file too.
Status CheckRemoteName(std::string_view name);

// The authorities for `ca_file`, or else those that SSL_CERT_FILE names. Empty for the system's.
std::string AuthoritiesFile(const std::string& ca_file);

}  // namespace armada
