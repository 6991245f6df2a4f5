#pragma once

#include "core/config/section.h"
#include "daemon/executor/accounts.h"

namespace armada {

// The keys of the `process` section that say whose jobs run under which account. Refuses an account
// that this daemon could not run a job under.
AccountRules ReadAccountRules(const Section& process);

// As if that section had `defaultAccount`, and no `shareOwnAccount`.
Status SetDefaultAccount(const std::string& name, AccountRules& rules);

}  // namespace armada
