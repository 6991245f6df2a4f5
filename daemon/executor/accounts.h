#pragma once

// Whose rights a job from the network runs with. Jobs from the socket have the daemon's own.

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"

namespace armadad::supervisor::v1 {
class Account;
}  // namespace armadad::supervisor::v1

namespace armada {

// An account of this machine, as it was when the configuration was read.
struct SystemAccount {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;

  void CopyTo(::armadad::supervisor::v1::Account& message) const;

  bool operator==(const SystemAccount&) const = default;
};

// Refuses root, and any account that this process could not run a job under.
StatusOr<SystemAccount> FindUsableAccount(const std::string& name);

// The real path of a folder that every account can reach, and in which none can replace what root
// has made.
StatusOr<std::string> ResolveScratchFolder(const std::string& path);

struct AccountRules {
  std::map<std::string, SystemAccount, std::less<>> by_user;
  std::optional<SystemAccount> fallback;
  // Consent that those with no account act as the daemon's user: all of them, or one by name.
  bool share_own = false;
  std::optional<std::string> share_own_with;
  // Holds the accounts' scratch folders, since they cannot enter the state folder.
  std::string scratch_folder;

  // Null for the daemon's own account. kPermissionDenied if the user's jobs may not run here.
  StatusOr<const SystemAccount*> AccountFor(std::string_view user) const;

  bool operator==(const AccountRules&) const = default;
};

}  // namespace armada
