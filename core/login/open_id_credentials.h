#pragma once

#include <memory>

#include "core/login/credentials.h"

namespace armada {

// Takes a token from memory, the cache, a refresh or a new grant: the first that has one.
std::unique_ptr<Credentials> MakeOpenIdCredentials(OpenIdLogin login, LoginHost host);

}  // namespace armada
