#pragma once

#include <atomic>

#include "core/login/remote_settings.h"
#include "core/login/token.h"

namespace armada {

// Runs the command, with our standard error, and takes its standard output for a token.
StatusOr<Token> CommandToken(const CommandLogin& login, const std::atomic<bool>* cancelled);

}  // namespace armada
