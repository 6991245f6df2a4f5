#pragma once

// armadad join, and armadad executor.

#include <string>

#include "core/base/files.h"
#include "core/os/home.h"
#include "daemon/agent/join_flags.h"

namespace armada {

inline constexpr const char* kTokenVariable = "ARMADA_JOIN_TOKEN";

struct JoinOptions {
  JoinFlags flags;
  std::string token_file;
  bool detach = false;
  bool no_start = false;
};

// To run the executor in the foreground, it replaces this process.
Status RunJoin(const Home& home, JoinOptions options);

struct ExecutorOptions {
  std::string config;
  bool detach = false;
  bool check = false;
};

// `starter` is told once the executor is up.
Status RunExecutor(const Home& home, const ExecutorOptions& options, Fd& starter);

// Returns whether one is running.
StatusOr<bool> ShowExecutor(const Home& home, bool json);
// Returns once it is gone.
Status StopExecutor(const Home& home);

}  // namespace armada
