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

  bool operator==(const Account&) const = default;
};

struct OpenIdSettings {
  std::string provider_url;
  std::string client_id;
  bool skip_client_id_check = false;
  std::string groups_claim;
  std::string ca_file;  // Empty for the system's authorities.
  Duration key_refresh_interval = std::chrono::minutes(5);

  bool operator==(const OpenIdSettings&) const = default;
};

struct KubernetesAuthSettings {
  std::string key_id_folder;  // A file for each cluster's key, named by its id, with the URL.
  std::string ca_file;        // Empty for the authority that the caller sends.
  Duration accepted_for = std::chrono::minutes(5);
  Duration refused_for = std::chrono::minutes(1);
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
  bool join_tokens = false;  // For executors only.
  std::vector<Account> password_accounts;
  std::vector<Account> token_accounts;
  std::optional<OpenIdSettings> open_id;
  std::optional<KubernetesAuthSettings> kubernetes;
  std::optional<PermissionMappings> mappings;  // Absent if none of their keys is written.

  // Whether there is any way for a user to log in.
  bool HasCredentials() const;
};

// Relative paths start at `folder`.
AuthSettings ReadAuthSettings(const Setting& setting, const std::string& folder);

}  // namespace armada
