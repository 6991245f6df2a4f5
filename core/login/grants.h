#pragma once

#include "core/login/credentials.h"
#include "core/login/provider.h"

namespace armada {

// Whether GrantToken would turn to the user.
bool NeedsPerson(const OpenIdLogin& login);

// Logs in from the start, by the grant that `login` names.
StatusOr<Token> GrantToken(const OpenIdLogin& login, Provider& provider, const LoginHost& host);

}  // namespace armada
