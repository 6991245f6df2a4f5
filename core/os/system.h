#pragma once

// The clock, the environment and other facts about this process.

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/base/time.h"

namespace armada {

std::string_view Version();

Time Now();
std::uint64_t RandomSeed();

// Empty if unset.
std::string GetEnv(const char* name);
StatusOr<std::string> CurrentFolder();
// $HOME, or else the account's. Empty if there is neither.
std::string UserFolder();
// The account's name, or its number if it has none.
std::string UserName();
std::string HostName();

// Lets this process open as many files as it may. What it starts gets the limit it had before.
void RaiseOpenFileLimit();

// Closes every descriptor from `first` up. Safe between fork and exec.
void CloseFilesFrom(int first);

// Starts `program` in a session of its own, in /, and not as our child. It has no input, its output
// is appended to `log`, `channel` is its descriptor 3, and it holds no other file of ours.
Status SpawnDetached(const std::string& program, std::span<const std::string> argv,
                     const std::string& log, int channel);
inline constexpr int kChannelFd = 3;

}  // namespace armada
