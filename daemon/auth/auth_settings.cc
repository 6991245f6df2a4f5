#include "daemon/auth/auth_settings.h"

#include <algorithm>
#include <array>
#include <set>

#include "core/base/text.h"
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
  return !password_accounts.empty() || !token_accounts.empty();
}

AuthSettings ReadAuthSettings(const Setting& setting, const std::string&) {
  static constexpr auto kIgnored = std::to_array<std::string_view>({"kerberos"});
  const Section fields =
      setting.Map({"anonymousAuth", "basicAuth", "tokenAuth", "permissionGroupMapping",
                   "permissionScopeMapping", "permissionClaimMapping"},
                  kIgnored);
  AuthSettings auth{.anonymous = fields["anonymousAuth"].Bool(),
                    .password_accounts = ReadPasswordAccounts(fields["basicAuth"]),
                    .token_accounts = ReadTokenAccounts(fields["tokenAuth"])};

  const Setting groups = fields["permissionGroupMapping"];
  const Setting scopes = fields["permissionScopeMapping"];
  const Setting claims = fields["permissionClaimMapping"];
  if (groups.present() || scopes.present() || claims.present()) {
    auth.mappings = {ReadMapping(groups), ReadMapping(scopes), ReadMapping(claims)};
  }
  return auth;
}

}  // namespace armada
