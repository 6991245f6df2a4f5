#pragma once

#include <atomic>

#include "core/login/remote_settings.h"
#include "core/login/token.h"

namespace armada {

// Runs the command, with our standard error, and gives its standard output: kMaxTokenBytes at most.
// kInvalidArgument if it cannot be started.
StatusOr<std::string> CommandOutput(const CommandLogin& login, const Patience& patience);

// Takes that output for a token.
StatusOr<Token> CommandToken(const CommandLogin& login, const std::atomic<bool>* cancelled);

}  // namespace armada
