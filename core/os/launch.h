#pragma once

// Starting a program that outlives its starter, and hearing whether it came up.

#include <span>
#include <string>
#include <string_view>

#include "core/base/files.h"

namespace armada {

// As SpawnDetached, but it returns what the program announces on kChannelFd. A large `log` is first
// set aside. If the program ends without a word, the error is kUnavailable with `if_silent`.
Status Launch(const std::string& program, std::span<const std::string> argv, const std::string& log,
              std::string_view if_silent);

// The program's side of that. It closes `starter`, and does nothing if that is closed.
void Announce(Fd& starter, const Status& status);

}  // namespace armada
