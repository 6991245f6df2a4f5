#pragma once

// An executor's part of the state folder, and what other processes can learn of it there.

#include <sys/types.h>

#include <optional>
#include <string>
#include <utility>

#include "core/base/files.h"
#include "core/base/time.h"
#include "core/os/home.h"

namespace armada {

// What a running executor says of itself.
struct AgentState {
  pid_t pid = 0;
  std::string version;
  std::string name;
  std::string address;
  bool kubernetes = false;
  bool connected = false;
  Status problem;  // Why it is not connected. OK until it has tried.
  Time since;
};

// It has a folder of its own, so that a daemon can run beside it.
class AgentFiles {
 public:
  static StatusOr<AgentFiles> In(const Home& home);

  Status Prepare() const;

  const Home& outer() const { return outer_; }
  // For its log, its lock, and a machine's supervisor.
  const Home& own() const { return own_; }

  std::string default_config() const { return outer_.folder() + "/executor.yaml"; }
  std::string flags() const { return own_.folder() + "/joined.yaml"; }
  std::string lease() const { return own_.folder() + "/lease"; }
  std::string tokens() const { return own_.folder() + "/tokens"; }

  // Makes this process the folder's executor. It must not call Holder afterwards, which would drop
  // the lock. kAlreadyExists if there is another.
  StatusOr<Fd> Lock() const;
  // The executor's process, if one is running. 0 if it is in another pid namespace.
  std::optional<pid_t> Holder() const;

  Status WriteState(const AgentState& now) const;
  // Nothing if no executor is running.
  std::optional<AgentState> ReadState() const;

 private:
  AgentFiles(Home outer, Home own) : outer_(std::move(outer)), own_(std::move(own)) {}

  std::string state() const { return own_.folder() + "/status"; }

  Home outer_;
  Home own_;
};

}  // namespace armada
