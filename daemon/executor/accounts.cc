#include "daemon/executor/accounts.h"

#include "core/base/text.h"

namespace armada {

StatusOr<const SystemAccount*> AccountRules::AccountFor(std::string_view user) const {
  if (const auto mapped = by_user.find(user); mapped != by_user.end()) return &mapped->second;
  if (fallback) return &*fallback;
  if (share_own || share_own_with == user) return nullptr;
  return Error(StatusCode::kPermissionDenied,
               "user {} has no account to run jobs under on this server; its administrator can "
               "give one with process.accounts or process.defaultAccount in config.yaml, or lend "
               "the daemon's own with process.shareOwnAccount",
               Excerpt(user));
}

}  // namespace armada
