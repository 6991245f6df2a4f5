#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/config/section.h"
#include "daemon/auth/principal.h"

namespace armada {

// Somebody whom the configuration names.
struct Account {
  std::string name;
  std::vector<std::string> groups;
  std::string secret_hash;  // A password's, as crypt(3) writes it, or a token's, as Sha256Hex does.
};

// What each group, scope and claim allows.
struct PermissionMappings {
  using Mapping = std::map<std::string, Permissions>;

  Mapping groups;
  Mapping scopes;
  Mapping claims;
};

// The `auth` section of the configuration.
struct AuthSettings {
  bool anonymous = false;
  std::vector<Account> password_accounts;
  std::vector<Account> token_accounts;
  std::optional<PermissionMappings> mappings;  // Absent if none of their keys is written.

  // Whether there is any way to log in.
  bool HasCredentials() const;
};

// Relative paths start at `folder`.
AuthSettings ReadAuthSettings(const Setting& setting, const std::string& folder);

}  // namespace armada
