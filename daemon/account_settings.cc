#include "daemon/account_settings.h"

#include <map>
#include <string>
#include <utility>

#include "core/base/text.h"

namespace armada {
namespace {

constexpr std::string_view kDefaultScratchFolder = "/var/tmp";

// `found` saves looking up and trying an account for each of its users.
SystemAccount ReadAccount(const Setting& setting, std::map<std::string, SystemAccount>& found) {
  if (!setting.present()) {
    setting.Refuse("this names no account; write one, or remove the line");
    return {};
  }
  const auto [entry, is_new] = found.try_emplace(setting.Name());
  if (is_new) {
    StatusOr<SystemAccount> account = FindUsableAccount(entry->first);
    if (account.ok()) {
      entry->second = *std::move(account);
    } else {
      setting.Refuse(Message(account.status()));
    }
  }
  return entry->second;
}

}  // namespace

AccountRules ReadAccountRules(const Section& process) {
  AccountRules rules{.share_own = process["shareOwnAccount"].Bool()};
  if (rules.share_own && process["defaultAccount"].present()) {
    process["shareOwnAccount"].Refuse(
        "defaultAccount also says whose rights users without an account get; keep one");
  }
  std::map<std::string, SystemAccount> found;
  for (const Setting& user : process["accounts"].Entries()) {
    rules.by_user[user.key()] = ReadAccount(user, found);
  }
  if (process["defaultAccount"].present()) {
    rules.fallback = ReadAccount(process["defaultAccount"], found);
  }

  const Setting scratch = process["accountScratchFolder"];
  if (found.empty()) {
    if (scratch.present()) scratch.Warn("it has no effect without accounts or defaultAccount");
    return rules;
  }
  StatusOr<std::string> folder = ResolveScratchFolder(scratch.Text(kDefaultScratchFolder));
  if (!folder.ok()) scratch.Refuse(Message(folder.status()));
  rules.scratch_folder = std::move(folder).value_or("");
  return rules;
}

Status SetDefaultAccount(const std::string& name, AccountRules& rules) {
  ASSIGN_OR_RETURN(rules.fallback, FindUsableAccount(name));
  rules.share_own = false;
  if (!rules.scratch_folder.empty()) return OkStatus();
  ASSIGN_OR_RETURN(rules.scratch_folder, ResolveScratchFolder(std::string(kDefaultScratchFolder)));
  return OkStatus();
}

}  // namespace armada
