#include "daemon/auth/auth_settings.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/http/urls.h"
#include "daemon/auth/passwords.h"

namespace armada {
namespace {

constexpr std::size_t kSha256Digits = 64;

std::vector<std::string> ReadNames(const Setting& list) {
  std::vector<std::string> names;
  for (const Setting& item : list.Items()) names.push_back(item.Name());
  return names;
}

// The usual refusal of a value of the wrong kind quotes it, and here it may be a secret.
std::vector<Setting> ReadUsers(const Setting& scheme, std::string_view secret_key) {
  std::vector<Setting> users = scheme.Map({"users"})["users"].Entries();
  for (const Setting& user : users) {
    if (user.is_map()) continue;
    user.Refuse(fmt::format("this is not a user; write a map with {} and groups", secret_key));
  }
  return users;
}

std::vector<Account> ReadPasswordAccounts(const Setting& setting) {
  std::vector<Account> accounts;
  for (const Setting& user : ReadUsers(setting, "passwordHash")) {
    const Section fields = user.Map({"passwordHash", "groups", "password"});
    if (user.key().find(':') != std::string::npos) {
      user.Refuse("basic authentication cannot carry a name with ':'; choose another name");
    }
    if (fields["password"].present()) {
      fields["password"].Refuse(
          "a password is not kept in the clear; run `armadad hash-password`, and write what it "
          "prints as passwordHash");
    }
    const Setting hash = fields.Required("passwordHash");
    if (const Status status = CheckPasswordHash(hash.Text()); !status.ok()) {
      hash.Refuse(Message(status));
    }
    accounts.push_back({user.key(), ReadNames(fields["groups"]), hash.Text()});
  }
  return accounts;
}

std::vector<Account> ReadTokenAccounts(const Setting& setting) {
  std::vector<Account> accounts;
  std::set<std::string> seen;
  for (const Setting& user : ReadUsers(setting, "tokenSha256")) {
    const Section fields = user.Map({"tokenSha256", "groups"});
    const Setting hash = fields.Required("tokenSha256");
    std::string digits = Lower(hash.Text());
    if (digits.size() != kSha256Digits ||
        digits.find_first_not_of("0123456789abcdef") != std::string::npos) {
      hash.Refuse("this is not 64 hexadecimal digits; `armadad new-token` prints a token and them");
    }
    if (!seen.insert(digits).second) {
      hash.Refuse("another user has this token; give each their own from `armadad new-token`");
    }
    accounts.push_back({user.key(), ReadNames(fields["groups"]), std::move(digits)});
  }
  return accounts;
}

std::string ReadCaPath(const Setting& setting, const std::filesystem::path& folder) {
  if (setting.Text().empty()) return "";
  std::string path = folder / setting.Text();
  if (const StatusOr<std::string> text = ReadFile(path); !text.ok()) {
    setting.Refuse(Message(text.status()));
  } else if (text->find("CERTIFICATE-----") == std::string::npos) {
    setting.Refuse("the file has no certificate; give the authority's, in PEM");
  }
  return path;
}

std::optional<OpenIdSettings> ReadOpenId(const Setting& setting, const std::string& folder) {
  const Section fields = setting.Map({"providerUrl", "clientId", "skipClientIDCheck", "groupsClaim",
                                      "caPath", "keyRefreshInterval"});
  if (!setting.present()) return std::nullopt;
  const Setting url = fields.Required("providerUrl");
  OpenIdSettings open_id{.provider_url = url.Text(),
                         .client_id = fields["clientId"].Text(),
                         .skip_client_id_check = fields["skipClientIDCheck"].Bool(),
                         .groups_claim = fields["groupsClaim"].Text(),
                         .ca_file = ReadCaPath(fields["caPath"], folder)};
  if (open_id.provider_url.empty()) return std::nullopt;  // Armada's way to turn it off.
  if (const Status status = CheckSecureUrl(open_id.provider_url); !status.ok()) {
    url.Refuse(Message(status));
  }
  if (open_id.provider_url.find("/.well-known/") != std::string::npos ||
      open_id.provider_url.find_first_of("?#") != std::string::npos) {
    url.Refuse("this is not an issuer; give the URL with no /.well-known/... and no query");
  }
  if (open_id.client_id.empty() && !open_id.skip_client_id_check) {
    setting.Refuse(
        "a token for any other application would pass; set clientId to this server's audience, or "
        "skipClientIDCheck to accept that");
  }
  const Setting interval = fields["keyRefreshInterval"];
  open_id.key_refresh_interval = interval.Period(open_id.key_refresh_interval);
  if (open_id.key_refresh_interval < std::chrono::seconds(1)) {
    interval.Refuse("this is too often; give 1s or more");
  }
  return open_id;
}

std::optional<KubernetesAuthSettings> ReadKubernetes(const Setting& setting,
                                                     const std::filesystem::path& folder) {
  const Section fields =
      setting.Map({"kidMappingFileLocation", "invalidTokenExpiry", "validTokenExpiry", "caPath"});
  if (!setting.present()) return std::nullopt;
  const Setting location = fields.Required("kidMappingFileLocation");
  if (location.Text().empty()) return std::nullopt;  // Armada's way to turn it off.
  KubernetesAuthSettings kubernetes{.key_id_folder = folder / location.Text(),
                                    .ca_file = ReadCaPath(fields["caPath"], folder)};
  if (std::error_code error; !std::filesystem::is_directory(kubernetes.key_id_folder, error)) {
    location.Refuse(fmt::format("{} is not a folder; make it, with a file for each key id",
                                Printable(kubernetes.key_id_folder)));
  }
  if (kubernetes.ca_file.empty()) {
    setting.Warn(
        "callers choose the authority that vouches for their cluster, so one who can divert this "
        "server's traffic can log in as anybody; set caPath");
  }
  kubernetes.accepted_for = fields["validTokenExpiry"].Period(kubernetes.accepted_for);
  kubernetes.refused_for = fields["invalidTokenExpiry"].Period(kubernetes.refused_for);
  return kubernetes;
}

PermissionMappings::Mapping ReadMapping(const Setting& setting) {
  const std::vector<std::string> known(kPermissionNames.begin(), kPermissionNames.end());
  PermissionMappings::Mapping mapping;
  for (const Setting& entry : setting.Entries()) {
    const std::string name = Lower(entry.key());
    entry.RequireKnown(name, "permission", known);
    const auto found = std::ranges::find(known, name);
    if (found == known.end()) continue;
    for (const std::string& holder : ReadNames(entry)) mapping[holder].set(found - known.begin());
  }
  return mapping;
}

}  // namespace

bool AuthSettings::HasCredentials() const {
  return !password_accounts.empty() || !token_accounts.empty() || open_id || kubernetes;
}

AuthSettings ReadAuthSettings(const Setting& setting, const std::string& folder) {
  static constexpr auto kIgnored = std::to_array<std::string_view>({"kerberos"});
  const Section fields = setting.Map(
      {"anonymousAuth", "basicAuth", "tokenAuth", "openIdAuth", "kubernetesAuth", "joinTokenAuth",
       "permissionGroupMapping", "permissionScopeMapping", "permissionClaimMapping"},
      kIgnored);
  AuthSettings auth{.anonymous = fields["anonymousAuth"].Bool(),
                    .join_tokens = fields["joinTokenAuth"].Bool(),
                    .password_accounts = ReadPasswordAccounts(fields["basicAuth"]),
                    .token_accounts = ReadTokenAccounts(fields["tokenAuth"]),
                    .open_id = ReadOpenId(fields["openIdAuth"], folder),
                    .kubernetes = ReadKubernetes(fields["kubernetesAuth"], folder)};

  const Setting groups = fields["permissionGroupMapping"];
  const Setting scopes = fields["permissionScopeMapping"];
  const Setting claims = fields["permissionClaimMapping"];
  if (groups.present() || scopes.present() || claims.present()) {
    auth.mappings = {ReadMapping(groups), ReadMapping(scopes), ReadMapping(claims)};
  }
  return auth;
}

}  // namespace armada
