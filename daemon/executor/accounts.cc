#include "daemon/executor/accounts.h"

#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "core/base/text.h"
#include "daemon/supervisor/account.h"

namespace armada {
namespace {

StatusOr<SystemAccount> LookUpAccount(const std::string& name) {
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> buffer(std::size_t{1} << 16U);
  const int error = getpwnam_r(name.c_str(), &entry, buffer.data(), buffer.size(), &found);
  if (error != 0) return SystemError(error, "cannot look up the account");
  if (found == nullptr) {
    return NotFound("this machine has no account '{}'; create it, or correct the name",
                    Excerpt(name));
  }
  std::vector<gid_t> groups(NGROUPS_MAX);
  int count = NGROUPS_MAX;
  if (getgrouplist(entry.pw_name, entry.pw_gid, groups.data(), &count) < 0) {
    return InvalidArgument("the account is in more than {} groups; choose another", NGROUPS_MAX);
  }
  SystemAccount account{name, entry.pw_uid, entry.pw_gid, {groups.begin(), groups.begin() + count}};
  std::ranges::sort(account.groups);
  return account;
}

// Empty if nothing is wrong with it.
std::string_view FaultOfSharedFolder(const std::string& folder) {
  struct stat info{};
  if (stat(folder.c_str(), &info) != 0 || !S_ISDIR(info.st_mode)) return "is not a folder";
  if (info.st_uid != 0) return "does not belong to root";
  if ((info.st_mode & S_IXOTH) == 0) return "is closed to other accounts";
  if ((info.st_mode & (S_IWGRP | S_IWOTH)) != 0 && (info.st_mode & S_ISVTX) == 0) {
    return "lets other accounts replace what is in it";
  }
  return "";
}

}  // namespace

void SystemAccount::CopyTo(supervisor::Account& message) const {
  message.set_uid(uid);
  message.set_gid(gid);
  message.mutable_groups()->Assign(groups.begin(), groups.end());
}

StatusOr<SystemAccount> FindUsableAccount(const std::string& name) {
  ASSIGN_OR_RETURN(SystemAccount account, LookUpAccount(name));
  if (account.uid == 0) {
    return InvalidArgument(
        "'{}' has root's rights; name an ordinary account, or use process.shareOwnAccount",
        Excerpt(name));
  }
  supervisor::Account message;
  account.CopyTo(message);
  if (const Status status = CheckAccount(message); !status.ok()) {
    return FailedPrecondition(
        "{}; run the daemon as root with all its rights, or use process.shareOwnAccount instead",
        Message(status));
  }
  return account;
}

StatusOr<std::string> ResolveScratchFolder(const std::string& path) {
  constexpr std::string_view kFix = "name a folder of root's with mode 755, by its full path";
  std::array<char, PATH_MAX> buffer{};
  if (!path.starts_with('/') || realpath(path.c_str(), buffer.data()) == nullptr) {
    return InvalidArgument("there is no folder '{}'; {}", Excerpt(path, 200), kFix);
  }
  std::string resolved = buffer.data();
  for (std::string folder = resolved; !folder.empty(); folder.resize(folder.rfind('/'))) {
    if (const std::string_view fault = FaultOfSharedFolder(folder); !fault.empty()) {
      return InvalidArgument("{} {}; {}", Printable(folder), fault, kFix);
    }
  }
  if (access(resolved.c_str(), W_OK) != 0) {
    return InvalidArgument("{} is read-only; {}", Printable(resolved), kFix);
  }
  return resolved;
}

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
