#include "daemon/executor/abilities.h"

#include "core/api/proto/armadad/types.pb.h"

namespace armada {

std::uint32_t AbilitiesLacking(const ProcessRuntimeOptions& runtime) {
  namespace v1 = ::armadad::v1;
  std::uint32_t lacks = v1::ABILITY_KUBERNETES;
  if (!FindEngine(runtime.container).ok()) lacks |= std::uint32_t{v1::ABILITY_CONTAINERS};
  const AccountRules& accounts = runtime.accounts;
  if (accounts.by_user.empty() && !accounts.fallback && !accounts.share_own &&
      !accounts.share_own_with) {
    lacks |= std::uint32_t{v1::ABILITY_OTHER_USERS};
  }
  return lacks;
}

}  // namespace armada
