#include "daemon/auth/auth_settings.h"

namespace armada {

bool AuthSettings::HasCredentials() const { return false; }

AuthSettings ReadAuthSettings(const Setting& setting, const std::string&) {
  return {.anonymous = setting.Map({"anonymousAuth"})["anonymousAuth"].Bool()};
}

}  // namespace armada
