#pragma once

// The clock, the environment and other facts about this process.

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/base/time.h"

namespace armada {

std::string_view Version();

Time Now();
// False if `stop` was requested first.
bool SleepFor(Duration time, const std::stop_token& stop);

std::uint64_t RandomSeed();
// From the kernel's generator. At most 256.
std::string RandomBytes(std::size_t count);

// Empty if unset.
std::string GetEnv(const char* name);
StatusOr<std::string> CurrentFolder();
// $HOME, or else the account's. Empty if there is neither.
std::string UserFolder();
// The account's name, or its number if it has none.
std::string UserName();
std::string HostName();
// Differs each time the machine starts. Empty if it cannot be read.
std::string BootId();

// Whether it is a regular file that we may run.
bool IsProgram(const std::string& path);
// Its path in one of `folders`, which are written as in PATH. Empty if it is in none.
std::string FindProgramIn(std::string_view folders, std::string_view name);

// As exec takes them, with a null at the end. They point into `words`.
std::vector<char*> Pointers(std::span<const std::string> words);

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
